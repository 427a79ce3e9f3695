//! Advice on what kind of failure this is, and whether a retry can help. It never changes a message.

mod chat;
mod classifier;
pub mod offline;
mod redact;
mod rules;

pub use classifier::Classifier;
use weir_model::{Category, Guidance};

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
        let prevails = |count: i64| total >= 3 && count * 4 >= total * 3;
        if prevails(self.completed) {
            Some(true)
        } else if prevails(self.failed) {
            Some(false)
        } else {
            None
        }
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
