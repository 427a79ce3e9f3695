//! The tools, each a thin call to the operation that the API and the pages use too.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_model::MessageRef;

use super::{arguments, results};
use crate::classify::Classifier;
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};
use crate::recovery::{Audits, Groups, Health, MAX_REASON, Messages, Recovery, Report};
use crate::rights::{Authorized, Operator, Right, Rights, Target, to};
use crate::seen::Seen;
use crate::text::{self, cut};

pub struct Tools {
    pub rights: Arc<Rights>,
    pub limits: Arc<Limits>,
    pub health: Arc<Health>,
    pub groups: Arc<Groups>,
    pub messages: Arc<Messages>,
    pub audits: Arc<Audits>,
    pub recovery: Arc<Recovery>,
    pub classifier: Arc<Classifier>,
    pub base_url: String,
}

impl Tools {
    pub(super) async fn call(&self, operator: &Operator, name: &str, given: Value) -> Result<Value> {
        Ok(match name {
            "get_overview" => json!(self.overview(operator).await?),
            "list_failure_groups" => json!(self.list_groups(operator, parse(given)?).await?),
            "search_messages" => json!(self.search_messages(operator, parse(given)?).await?),
            "get_message" => json!(self.message(operator, parse(given)?).await?),
            "search_audits" => json!(self.search_audits(operator, parse(given)?).await?),
            "resubmit_message" => json!(self.resubmit(operator, parse(given)?).await?),
            "skip_message" => json!(self.skip(operator, parse(given)?).await?),
            "report_message" => json!(self.report(operator, parse(given)?).await?),
            "classify_failure" => json!(self.classify(operator, parse(given)?).await?),
            _ => return Err(Error::internal("a tool is listed, and has no code")),
        })
    }

    async fn overview(&self, operator: &Operator) -> Result<results::Health> {
        Ok(self.health.overview(&self.viewing(operator).await?).await?.into())
    }

    async fn list_groups(&self, operator: &Operator, given: arguments::ListGroups) -> Result<results::Groups> {
        let page = self.groups.list(&self.viewing(operator).await?, None, &given.paging()).await?;
        let groups = page.groups.into_iter().map(|group| results::Group::new(group, &self.base_url)).collect();
        Ok(results::Groups { groups, continuation_token: page.continuation_token })
    }

    async fn search_messages(
        &self,
        operator: &Operator,
        given: arguments::SearchMessages,
    ) -> Result<results::Messages> {
        self.limits.spend(Budget::Search, &operator.partition).await?;
        let paging = given.paging();
        let page = self.messages.search(&self.viewing(operator).await?, given.into(), &paging).await?;
        let messages = page.messages.into_iter().map(Into::into).collect();
        Ok(results::Messages { messages, continuation_token: page.continuation_token })
    }

    async fn message(&self, operator: &Operator, at: MessageRef) -> Result<results::Detail> {
        let by = self.viewing(operator).await?;
        Ok(results::Detail::new(self.messages.detail(&by, &at).await?, by.may_see_payloads(), &self.base_url))
    }

    async fn search_audits(&self, operator: &Operator, given: arguments::SearchAudits) -> Result<results::Audits> {
        self.limits.spend(Budget::Search, &operator.partition).await?;
        let paging = given.paging();
        let page = self.audits.search(&self.viewing(operator).await?, given.into(), &paging).await?;
        let audits = page.audits.into_iter().map(Into::into).collect();
        Ok(results::Audits { audits, continuation_token: page.continuation_token })
    }

    async fn resubmit(&self, operator: &Operator, given: arguments::Recover) -> Result<results::Summary> {
        let by = self.admit_change(operator, &given.at, Some(&given.reason)).await?;
        Ok(self.recovery.resubmit(&by, &given.at, Some(&given.reason)).await?.into())
    }

    async fn skip(&self, operator: &Operator, given: arguments::Recover) -> Result<results::Summary> {
        let by = self.admit_change(operator, &given.at, Some(&given.reason)).await?;
        Ok(self.recovery.skip(&by, &given.at, Some(&given.reason)).await?.into())
    }

    async fn report(&self, operator: &Operator, given: arguments::Report) -> Result<results::Summary> {
        let by = self.admit_change(operator, &given.at, Some(&given.reason)).await?;
        let report = Report { reported: true, ticket_id: given.ticket_id, reason: Some(given.reason) };
        Ok(self.recovery.report(&by, &given.at, report, Seen::Anything).await?.into())
    }

    async fn classify(&self, operator: &Operator, given: arguments::Classify) -> Result<results::Advice> {
        let by = self.admit_change(operator, &given.at, None).await?;
        self.limits.spend(Budget::Intelligence, &operator.partition).await?;
        Ok(self.classifier.classify(&by, &given.at, given.force.unwrap_or(false)).await?.into())
    }

    async fn viewing(&self, operator: &Operator) -> Result<Authorized<to::View>> {
        let by = self.rights.authorize(operator, Target::default()).await?;
        Ok(if self.limits.lets_assistants_see_payloads() { by } else { by.without_payloads() })
    }

    /// The role first, so that a caller who may not act hears that, and not that they should wait.
    async fn admit_change<R: Right>(
        &self,
        operator: &Operator,
        at: &MessageRef,
        reason: Option<&str>,
    ) -> Result<Authorized<R>> {
        let by = self.rights.authorize(operator, at.into()).await?;
        if let Some(reason) = reason {
            text::required("reason", reason, MAX_REASON)?;
        }
        self.limits.spend(Budget::McpMutations, &operator.mcp_partition()).await?;
        Ok(by)
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| Error::invalid("invalid_argument", cut(&error.to_string(), 400)))
}
