//! Scores the rules on the sets in `cases`, all of which are model-labelled. `-- --nocapture` prints the scores.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;

use serde_json::Value;
use weir_causes::category::{ClassifierInput, classify};

struct Labelled {
    name: String,
    category: Option<String>,
    errors: Vec<Error>,
}

struct Error {
    error_type: Option<String>,
    text: String,
}

#[derive(Debug, Default)]
struct Classified {
    right: usize,
    unknown: usize,
    wrong: Vec<String>,
}

/// A line is one cause, with its `errors`, its `errorTexts` or its one `errorText`.
fn load(set: &str) -> Vec<Labelled> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let labelled = |line: &str| {
        let cause: Value = serde_json::from_str(line).unwrap();
        let listed = cause.get("errors").or(cause.get("errorTexts")).and_then(Value::as_array);
        let errors = listed.map_or(vec![&cause], |list| list.iter().collect()).into_iter().map(|error| Error {
            error_type: text(&error["errorType"]).or(text(&cause["errorType"])),
            text: text(error).or(text(&error["errorText"])).unwrap(),
        });
        let errors = errors.collect::<Vec<_>>();
        Labelled {
            name: text(&cause["cause"]).unwrap_or(errors[0].text.clone()),
            category: text(&cause["category"]),
            errors,
        }
    };
    // Cargo runs a test in its package's folder.
    let path = format!("tests/cases/{set}.jsonl");
    std::fs::read_to_string(path).unwrap().lines().map(labelled).collect()
}

/// A cause is right when all of its errors share one group, and no other cause is in it.
fn wrongly_grouped(set: &str) -> Vec<String> {
    let causes = load(set);
    let patterns = |cause: &Labelled| {
        cause
            .errors
            .iter()
            .map(|error| weir_causes::read(error.error_type.as_deref(), &error.text).pattern)
            .collect::<BTreeSet<_>>()
    };
    let groups = causes.iter().map(patterns).collect::<Vec<_>>();
    let is_right =
        |own: &BTreeSet<String>| own.len() == 1 && groups.iter().filter(|other| !other.is_disjoint(own)).count() == 1;
    let wrong = causes.iter().zip(&groups).filter(|(_, own)| !is_right(own));
    let wrong = wrong.map(|(cause, own)| format!("{}: {own:#?}", cause.name)).collect::<Vec<_>>();
    println!("{set}: {} of {} causes are grouped rightly", causes.len() - wrong.len(), causes.len());
    wrong
}

fn classified(set: &str) -> Classified {
    let mut score = Classified::default();
    for cause in load(set) {
        let Some(expected) = cause.category else { continue };
        for Error { error_type, text } in &cause.errors {
            let verdict = classify(&ClassifierInput {
                error_type: error_type.as_deref(),
                error_text: text,
                ..ClassifierInput::default()
            });
            match verdict.category.as_str() {
                found if found == expected => score.right += 1,
                "unknown" => score.unknown += 1,
                _ => score.wrong.push(format!("{}: {verdict:?}", cause.name)),
            }
        }
    }
    println!(
        "{set}: {} errors are classified rightly, {} as unknown, {} wrongly",
        score.right,
        score.unknown,
        score.wrong.len()
    );
    score
}

#[test]
fn every_kind_of_error_is_grouped_rightly() {
    let wrong = wrongly_grouped("kinds");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_kind_of_error_is_classified_rightly() {
    let score = classified("kinds");
    assert!(score.unknown == 0 && score.wrong.is_empty(), "{score:#?}");
}

/// The held-out sets' authors never saw the rules. Do not tune on them.
#[test]
fn grouping_holds_up_on_the_held_out_set() {
    assert!(wrongly_grouped("held-out-groups").len() <= 7);
}

#[test]
fn classifying_holds_up_on_the_held_out_set() {
    let score = classified("held-out-failures");
    assert!(score.right >= 136 && score.wrong.len() <= 5);
}

#[test]
fn traces_of_many_runtimes_are_grouped_rightly() {
    let wrong = wrongly_grouped("traces");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_trace_is_classified_wrongly() {
    let score = classified("traces");
    assert!(score.right >= 255 && score.wrong.is_empty(), "{score:#?}");
}

/// The four that are left differ in a plain word, such as a service's name, which could as well tell causes apart.
#[test]
fn log_lines_are_grouped_rightly() {
    let wrong = wrongly_grouped("log-lines");
    assert!(wrong.len() <= 4, "{}", wrong.join("\n"));
}
