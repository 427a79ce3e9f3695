//! Events that share most of their words, and so are indexed together.

use std::ops::Range;

use crate::harness::*;

const COLOURS: [&str; 5] = ["amber", "azure", "coral", "ivory", "olive"];
const SIZES: [&str; 3] = ["small", "medium", "large"];

fn payload(n: usize) -> String {
    let shared = ('a'..='z').flat_map(|letter| ["ra", "ro", "ru"].map(|end| format!("{letter}{end}")));
    let note = format!("thanks {}", Vec::from_iter(shared).join(" "));
    json!({"colour": COLOURS[n % 5], "size": SIZES[n % 3], "buyer": format!("buyer{n}x"), "note": note}).to_string()
}

/// Each is in the session that is its number.
async fn publish_pack(team: &Team, numbers: Range<usize>) {
    let events = Vec::from_iter(numbers.map(|n| (n.to_string(), payload(n))));
    team.worker.publish_all(events.iter().map(|(session, payload)| (&**session, &**payload))).await;
    team.app.words.catch_up().await.unwrap();
    assert!(team.app.database.tables_holding("thanks").await.contains(&"pack_pages".into()));
}

async fn with_packs_on(database: Database, packs: usize) -> Team {
    let team = Team::of(TestApp::on(database, &[]).await).await;
    for pack in 0..packs {
        publish_pack(&team, pack * 120..(pack + 1) * 120).await;
    }
    team
}

async fn with_packs(packs: usize) -> Team {
    with_packs_on(Database::create().await, packs).await
}

/// The sessions on every page, newest first.
async fn found(team: &Team, filter: Value) -> Vec<usize> {
    let mut sessions = Vec::new();
    let mut token = Value::Null;
    loop {
        let search = json!({"filter": filter, "maxItemCount": 25, "continuationToken": token});
        let mut page = team.owner.post("/api/messages/search", search).await.ok();
        sessions.extend(
            page["messages"].as_array().unwrap().iter().map(|it| text(&it["sessionId"]).parse::<usize>().unwrap()),
        );
        token = page["continuationToken"].take();
        if token.is_null() {
            return sessions;
        }
    }
}

fn newest_first(numbers: Range<usize>, wanted: impl Fn(&usize) -> bool) -> Vec<usize> {
    numbers.rev().filter(wanted).collect()
}

async fn erase_buyer(team: &Team, n: usize) {
    team.run_job(json!({"action": "erase", "filter": {"text": format!("buyer{n}x")}, "reason": "asked for"})).await;
}

async fn purge(team: &Team) {
    team.app.advance(1).await;
    team.owner.post("/api/admin/purges", json!({"olderThanDays": 0})).await.ok();
}

#[tokio::test]
async fn a_rare_word_finds_its_one_message() {
    let team = with_packs(2).await;
    for n in [0, 77, 119, 120, 239] {
        assert_eq!(found(&team, json!({"text": format!("buyer{n}x")})).await, [n]);
    }
}

#[tokio::test]
async fn common_words_find_only_the_messages_that_have_them_all() {
    let team = with_packs(3).await;
    assert_eq!(found(&team, json!({"text": "coral size:medium"})).await, newest_first(0..360, |n| n % 15 == 7));
    assert_eq!(found(&team, json!({"text": "coral olive"})).await, [0; 0]);
}

#[tokio::test]
async fn a_prefix_finds_each_word_that_begins_with_it() {
    let team = with_packs(1).await;
    assert_eq!(found(&team, json!({"text": "buyer11*"})).await, newest_first(0..120, |n| *n == 11 || *n >= 110));
}

#[tokio::test]
async fn pages_go_on_through_packs_and_single_events() {
    let team = with_packs(1).await;
    team.worker.publish("120", &payload(120)).await;
    team.app.words.catch_up().await.unwrap();
    publish_pack(&team, 121..250).await;
    assert_eq!(found(&team, json!({"text": "amber"})).await, newest_first(0..250, |n| n % 5 == 0));
}

#[tokio::test]
async fn a_filter_narrows_what_a_pack_finds() {
    let team = with_packs(3).await;
    for delivery in team.worker.receive_up_to(6).await.as_array().unwrap() {
        team.worker.complete(delivery).await.ok();
    }
    assert_eq!(found(&team, json!({"text": "amber", "status": "completed"})).await, [5, 0]);
}

#[tokio::test]
async fn each_subscribers_message_is_found() {
    let team = with_packs(0).await;
    team.app.worker("mail").await;
    publish_pack(&team, 0..120).await;
    assert_eq!(found(&team, json!({"text": "buyer119x"})).await, [119, 119]);
    assert_eq!(
        found(&team, json!({"text": "ivory", "endpointId": "mail"})).await,
        newest_first(0..120, |n| n % 5 == 3)
    );
}

#[tokio::test]
async fn an_erased_events_words_leave_its_pack() {
    let team = with_packs(1).await;
    erase_buyer(&team, 0).await;
    assert_eq!(team.app.database.tables_holding("buyer0x").await, [""; 0]);
}

#[tokio::test]
async fn the_rest_of_a_pack_is_found_after_an_erasure() {
    let team = with_packs(1).await;
    erase_buyer(&team, 0).await;
    erase_buyer(&team, 50).await;
    assert_eq!(found(&team, json!({"text": "amber"})).await, newest_first(1..120, |n| n % 5 == 0 && *n != 50));
}

#[tokio::test]
async fn sqlites_files_keep_no_trace_of_an_event_that_was_erased_from_a_pack() {
    let team = with_packs_on(Database::sqlite(), 0).await;
    team.worker.publish("erased", r#""zebediah thanks""#).await;
    publish_pack(&team, 0..120).await;
    team.run_job(json!({"action": "erase", "filter": {"text": "zebediah"}, "reason": "asked for"})).await;
    team.app.store.scrub_files().await.unwrap();
    let folder = std::path::Path::new(team.app.database.url.trim_start_matches("sqlite://")).parent().unwrap();
    for file in std::fs::read_dir(folder).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("bediah"));
    }
}

#[tokio::test]
async fn a_purge_takes_its_messages_words_out_of_a_pack_and_leaves_the_others() {
    let team = with_packs(1).await;
    team.worker.complete(&team.worker.receive().await.unwrap()).await.ok();
    purge(&team).await;
    assert_eq!(team.app.database.tables_holding("buyer0x").await, [""; 0]);
    assert_eq!(found(&team, json!({"text": "amber"})).await, newest_first(1..120, |n| n % 5 == 0));
}

#[tokio::test]
async fn a_pack_goes_with_its_last_message() {
    let team = with_packs(1).await;
    team.worker.drain_in_batches().await;
    purge(&team).await;
    assert_eq!(team.app.database.tables_holding("thanks").await, [""; 0]);
}

#[tokio::test]
async fn words_are_found_on_every_page_of_a_pack() {
    let team = with_packs(1).await;
    for word in ["ara", "mro", "zru", "zr*", "ar*"] {
        assert_eq!(found(&team, json!({"text": format!("{word} coral")})).await, newest_first(0..120, |n| n % 5 == 2));
    }
    assert_eq!(found(&team, json!({"text": "bu* buy* buyer* olive"})).await, newest_first(0..120, |n| n % 5 == 4));
}
