//! Advice on what kind of failure this is, and whether a retry can help. It never changes a message.

mod chat;
pub mod offline;
mod redact;
mod rules;

use weir_model::{Action, Category, Classification, FailureGroup, Guidance, HistoryKind, MessageFilter, MessageRef};

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::recovery::{self, Paging, no_such_message, search};

const SURE_ENOUGH: f64 = 0.6;

/// What a classifier is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Case<'a> {
    pub error_type: Option<&'a str>,
    pub error_text: &'a str,
    pub resubmits: Resubmits,
}

/// How resubmits in the same group turned out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resubmits {
    pub completed: i64,
    pub failed: i64,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub category: Category,
    pub confidence: f64,
    pub evidence: Vec<String>,
}

impl Resubmits {
    /// `None` while there are too few, or they are mixed.
    fn have_helped(self) -> Option<bool> {
        let total = self.completed + self.failed;
        [(self.completed, true), (self.failed, false)]
            .into_iter()
            .find(|(count, _)| total >= 3 && count * 4 >= total * 3)
            .map(|it| it.1)
    }
}

fn guidance(verdict: &Verdict, resubmits: Resubmits) -> Guidance {
    let may_pass = matches!(verdict.category, Category::TransientDependency | Category::MessagingPlatform);
    if verdict.confidence < SURE_ENOUGH {
        Guidance::Uncertain
    } else if resubmits.have_helped().unwrap_or(may_pass) {
        Guidance::RetryMayHelp
    } else if !may_pass && verdict.category != Category::Unknown {
        Guidance::ChangeLikelyRequired
    } else {
        Guidance::Investigate
    }
}

pub async fn latest(app: &App, at: &MessageRef) -> Result<Classification> {
    let message = recovery::find(app, at).await?;
    let missing = || {
        Error::not_found("not_classified", "This message has not been classified. POST to this route to classify it.")
    };
    Ok(app.store.classification(message.seq).await?.ok_or_else(missing)?.0)
}

/// Classifies the group's newest message, which stands for the rest.
pub async fn classify_group(app: &App, operator: &Operator, id: &str) -> Result<Classification> {
    let members = MessageFilter { failure_group_id: Some(id.to_owned()), ..MessageFilter::default() };
    let newest = search::messages(app, members, &Paging::first(1)).await?.messages.pop();
    let newest = newest.ok_or_else(|| Error::conflict("group_empty", "No message in this group is still failed."))?;
    classify(app, operator, (&newest).into(), false).await
}

/// A repeat for the same attempt returns the stored result, unless `force` is set.
pub async fn classify(app: &App, operator: &Operator, at: MessageRef, force: bool) -> Result<Classification> {
    let audit = operator.authorize_on(app, Action::Classify, (&at).into()).await?;
    let message = recovery::find(app, &at).await?;
    let attempt = message.attempt;
    let stands = move |stored: &(Classification, i64)| stored.1 == attempt && !force;
    if let Some((stored, _)) = app.store.classification(message.seq).await?.filter(stands) {
        return Ok(stored);
    }
    let error_text = message.error_content.error_text.as_deref().ok_or_else(|| {
        Error::conflict(
            "stale_message",
            format!("The message is {}, and has no error to classify. Pick a failed one.", message.status),
        )
    })?;

    let group = app.store.group(message.failure_group_id.as_deref().unwrap_or_default()).await?;
    let resubmits =
        |group: &FailureGroup| Resubmits { completed: group.resubmits_completed, failed: group.resubmits_failed };
    let resubmits = group.as_ref().map(resubmits).unwrap_or_default();
    let case = Case { error_type: message.error_content.error_type.as_deref(), error_text, resubmits };
    let (verdict, provider) = match &app.settings.classifier {
        None => (offline::classify(&case), "offline".to_owned()),
        Some(settings) => {
            let payload = if settings.send_payloads { Some(app.store.payload(message.seq).await?) } else { None };
            (chat::classify(settings, &case, payload.as_deref()).await?, format!("chat:{}", settings.model))
        }
    };
    let mut new = Classification {
        category: verdict.category,
        category_confidence: verdict.confidence,
        guidance: guidance(&verdict, resubmits),
        provider,
        revision: 0,
        evidence: verdict.evidence.join("\n"),
        created_at: app.now(),
    };

    app.store
        .write(move |tx| async move {
            let message = tx.lock_message(&at.event_id, &at.message_id).await?.ok_or_else(no_such_message)?;
            match tx.classification(message.seq).await? {
                Some(stored) if stands(&stored) => return Ok(stored.0),
                stored => new.revision = stored.map_or(0, |(stored, _)| stored.revision) + 1,
            }
            tx.insert_classification(message.seq, attempt, &new).await?;
            if let Some(group) = group {
                tx.classify_group(&group.id, &new).await?;
            }
            let comment =
                format!("As {} (revision {}, {})", new.category.as_str().replace('_', " "), new.revision, new.provider);
            tx.record_action(&message, HistoryKind::Classified, audit.saying(comment)).await?;
            Ok(new)
        })
        .await
}
