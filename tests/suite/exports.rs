//! A search's results as a file.

use crate::harness::*;

async fn export(caller: &Caller, filter: Value, format: &str) -> Answer {
    caller.post("/api/messages/export", json!({"filter": filter, "format": format})).await
}

fn rows(answer: &Answer) -> Vec<std::collections::HashMap<String, String>> {
    csv::Reader::from_reader(answer.is(200).text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[tokio::test]
async fn json_lines_has_all_that_is_found_in_order_and_byte_for_byte() {
    let Team { worker, owner, .. } = Team::start().await;
    let payloads = Vec::from_iter((0..600).map(|n| format!("{{ \"city\":\n\"oslo\", \"n\": {n}.0 }}")));
    worker.publish_all(payloads.iter().map(|payload| ("s", &**payload))).await;
    worker.publish("s", r#""bergen""#).await;
    let answer = export(&owner, json!({"text": "oslo"}), "jsonl").await;
    let lines = Value::from_iter(answer.is(200).text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(column(&lines, "eventContent"), json!(payloads));
}

#[tokio::test]
async fn csv_keeps_commas_quotes_and_lines_within_their_cells() {
    let Team { worker, owner, .. } = Team::start().await;
    worker.failure("a,b;c", r#""Å""#, "line one\n\"two\"").await;
    let [row] = &rows(&export(&owner, json!({}), "csv").await)[..] else { panic!("not one row") };
    assert_eq!([&row["sessionId"], &row["errorText"], &row["eventContent"]], ["a,b;c", "line one\n\"two\"", r#""Å""#]);
}

#[tokio::test]
async fn no_cell_of_a_csv_is_a_formula() {
    let Team { worker, owner, .. } = Team::start().await;
    let formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"];
    worker.publish_all(formulas.map(|formula| (formula, "1"))).await;
    let cells =
        Vec::from_iter(rows(&export(&owner, json!({}), "csv").await).iter().map(|row| row["sessionId"].clone()));
    assert_eq!(cells, formulas.map(|formula| format!("'{formula}")));
}

#[tokio::test]
async fn a_readers_export_from_the_page_is_audited() {
    let Team { app, worker, owner } = Team::start().await;
    worker.publish_all([("a", r#""oslo""#), ("b", r#""bergen""#)]).await;
    let reader = app.signed_in(Reader).await;
    assert_eq!(rows(&reader.get(&reader.get("/messages?q=oslo").await.link("Export CSV")).await).len(), 1);
    let audits = owner.audits(json!({"text": "Exported 1 message"})).await;
    assert_eq!(column(&audits, "auditorName"), json!(["reader@example.com"]));
}
