//! The default classifier: weighted phrases, and the group's own history.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use weir_model::Category;

use super::rules::{RULES, Rule};
use super::{Case, Resubmits, Verdict};
use crate::causes;
use crate::text::cut;

/// One weak hint is not enough to name a category.
const MIN_SCORE: u32 = 2;

static COMPILED: LazyLock<Vec<(&Rule, Regex)>> = LazyLock::new(|| {
    let compile = |rule: &Rule| RegexBuilder::new(rule.phrases).unicode(false).case_insensitive(true).build().ok();
    RULES.iter().filter_map(|rule| Some((rule, compile(rule)?))).collect()
});

/// What speaks for one category.
#[derive(Default)]
struct Finding {
    score: u32,
    evidence: Vec<String>,
}

pub fn classify(case: &Case<'_>) -> Verdict {
    // Frames are left out: a trace that passes through a socket library is no timeout.
    let text = format!("{}: {}", case.error_type.unwrap_or_default(), causes::cause_lines(case.error_text).join("\n"));
    let mut findings = BTreeMap::<Category, Finding>::new();
    for (rule, regex) in COMPILED.iter() {
        if let Some(found) = regex.find(text.as_bytes()) {
            let phrase = cut(String::from_utf8_lossy(found.as_bytes()).trim(), 80);
            let finding = findings.entry(rule.category).or_default();
            finding.score += rule.weight;
            finding.evidence.push(format!("\"{phrase}\" {}.", rule.meaning));
        }
    }
    let Resubmits { completed, failed } = case.resubmits;
    if case.resubmits.have_helped() == Some(true) {
        findings.entry(Category::TransientDependency).or_default().score += MIN_SCORE;
    }

    let mut ranked: Vec<_> = findings.into_iter().collect();
    ranked.sort_by_key(|(_, finding)| finding.score);
    let best = ranked.pop();
    let runner_up = ranked.pop().map_or(0, |(_, finding)| finding.score);
    let mut verdict = match best {
        Some((category, Finding { score, evidence })) if score >= MIN_SCORE && score > runner_up => {
            let percent = (40 + 7 * score.min(4) + 7 * (score - runner_up).min(4)).min(95);
            Verdict { category, confidence: f64::from(percent) / 100.0, evidence }
        }
        Some((_, finding)) if finding.score >= MIN_SCORE => {
            unknown("The error points equally to more than one kind of cause.")
        }
        _ => unknown("Nothing in the error's type or text names a known kind of cause."),
    };
    if completed + failed > 0 {
        verdict
            .evidence
            .push(format!("Of the resubmits in this group, {completed} completed and {failed} failed again."));
    }
    verdict
}

fn unknown(why: &str) -> Verdict {
    Verdict { category: Category::Unknown, confidence: 0.0, evidence: vec![why.to_owned()] }
}

#[test]
fn every_rule_compiles() {
    assert_eq!(COMPILED.len(), RULES.len());
}
