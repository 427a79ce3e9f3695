use crate::harness::*;

#[tokio::test]
async fn text_finds_ids_words_and_numbers_in_any_script() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    let payload = r#"{"secretKey": 18432, "big": 123456789012345678901234, "street": "Stra\u00dfe ΟΔΟΣ Москва 東京都", "ref": "INV90210"}"#;
    let failed = worker.failure("order-77", payload, "Gateway timeout").await;
    worker.publish("other", r#"{"n": 184320}"#).await;
    let (event, message) = (text(&failed["coordinates"]["eventId"]), text(&failed["coordinates"]["messageId"]));
    for found in [
        "18432",
        "123456789012345678901234",
        "STRASSE",
        "οδος",
        "мОСКВА",
        "東京",
        "90210",
        "order-77",
        "18432 TIMEOUT",
        "\"timeout*",
        event,
        message,
    ] {
        assert_eq!(column(&operator.search(json!({"text": found})).await, "sessionId"), json!(["order-77"]), "{found}");
    }
    for absent in ["secretKey", "18432 OR other", "京東", "***"] {
        assert_eq!(operator.search(json!({"text": absent})).await, json!([]), "{absent}");
    }
}

#[tokio::test]
async fn each_field_narrows_the_search() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    let failed = worker.failure("a", "7", "boom").await["coordinates"].take();
    app.advance(60).await;
    app.worker("mail").await.publish("b", "7").await;
    let (group, half_way) = (operator.groups().await[0]["id"].take(), app.now().plus_seconds(-30));
    let cases = [
        (json!({}), json!(["b", "b", "a"])),
        (json!({"status": ["failed", "skipped"]}), json!(["a"])),
        (json!({"endpointId": "mail", "eventTypeId": [TYPE]}), json!(["b"])),
        (json!({"eventTypeId": ["other"]}), json!([])),
        (json!({"eventId": failed["eventId"]}), json!(["a"])),
        (json!({"messageId": failed["messageId"]}), json!(["a"])),
        (json!({"sessionId": "b", "endpointId": "billing"}), json!(["b"])),
        (json!({"failureGroupId": group}), json!(["a"])),
        (json!({"enqueuedAtFrom": half_way}), json!(["b", "b"])),
        (json!({"enqueuedAtTo": half_way}), json!(["a"])),
    ];
    for (mut filter, sessions) in cases {
        assert_eq!(column(&operator.search(filter.clone()).await, "sessionId"), sessions, "{filter}");
        filter["text"] = json!("7");
        assert_eq!(column(&operator.search(filter.clone()).await, "sessionId"), sessions, "{filter}");
    }
}

#[tokio::test]
async fn pages_cover_every_message_once_while_new_ones_arrive() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    for (filter, word) in
        [(json!({"text": "first"}), "first"), (json!({"enqueuedAtFrom": app.now().plus_seconds(1)}), "second")]
    {
        for session in 0..7 {
            worker.publish(&session.to_string(), &format!("{word:?}")).await;
        }
        let (mut seen, mut token) = (String::new(), Value::Null);
        while seen.is_empty() || !token.is_null() {
            let mut page = operator
                .post("/api/messages/search", json!({"filter": filter, "maxItemCount": 3, "continuationToken": token}))
                .await
                .ok();
            seen.extend(page["messages"].as_array().unwrap().iter().map(|message| text(&message["sessionId"])));
            token = page["continuationToken"].take();
            worker.publish("new", &format!("{word:?}")).await;
        }
        assert_eq!(seen, "6543210");
        app.advance(1).await;
    }
}

#[tokio::test]
async fn an_edit_replaces_a_messages_words_before_and_after_they_enter_the_index() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Contributor).await);
    let push_in = async || app.words.catch_up().await.unwrap();
    let sessions = async |text: &str| column(&operator.search(json!({"text": text})).await, "sessionId");
    let first = worker.failure("first", r#""apple common""#, "boom").await;
    push_in().await;
    worker.publish("second", r#""common applesauce""#).await;
    assert_eq!(sessions("apple").await, json!(["first"]));

    operator
        .post(&format!("/api/event/change/{}", ids(&first)), json!({"eventContent": r#""pear common""#}))
        .await
        .ok();
    for _ in 0..2 {
        assert_eq!((sessions("apple").await, sessions("pear").await), (json!([]), json!(["first"])));
        assert_eq!(sessions("common").await, json!(["second", "first"]));
        push_in().await;
    }
}

#[tokio::test]
async fn a_page_holds_50_and_200_at_most() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.token(Reader).await);
    race(201, |_| worker.publish("s", "1")).await;
    for (body, length) in [(json!({}), 50), (json!({"maxItemCount": 500}), 200)] {
        let page = operator.post("/api/messages/search", body).await.ok();
        assert_eq!((page["messages"].as_array().unwrap().len(), page["continuationToken"].is_string()), (length, true));
    }
}

#[tokio::test]
async fn a_session_that_is_a_uuid_is_found_in_either_case() {
    const SESSION: &str = "0B7E4F1C-52AA-4D0E-9C31-6F2D8A90E5B4";
    let app = TestApp::start().await;
    app.worker("billing").await.publish(SESSION, "1").await;
    let found = app.token(Reader).await.search(json!({"text": SESSION.to_lowercase()})).await;
    assert_eq!(column(&found, "sessionId"), json!([SESSION]));
}

#[tokio::test]
async fn paging_by_words_covers_each_subscribers_message_once_whichever_list_has_its_words() {
    let app = TestApp::start().await;
    let (workers, operator) = (race(3, async |n| app.worker(&format!("e{n}")).await).await, app.token(Reader).await);
    for session in 0..4 {
        workers[0].publish(&session.to_string(), r#""apple""#).await;
        workers[1].fail(&workers[1].receive().await.unwrap(), "boom").await.ok();
        if session < 3 {
            app.words.catch_up().await.unwrap();
        }
    }
    let (mut seen, mut token) = (Vec::new(), Value::Null);
    while seen.is_empty() || !token.is_null() {
        let search = json!({"filter": {"text": "apple"}, "maxItemCount": 2, "continuationToken": token});
        let mut page = operator.post("/api/messages/search", search).await.ok();
        seen.extend(page["messages"].as_array().unwrap().iter().cloned());
        token = page["continuationToken"].take();
    }
    assert_eq!((seen.len(), json!(seen)), (12, operator.search(json!({})).await));
}

#[tokio::test]
async fn one_subscribers_error_and_edit_are_not_anothers() {
    let app = TestApp::start().await;
    let (billing, _mail, operator) =
        (app.worker("billing").await, app.worker("mail").await, app.token(Contributor).await);
    let endpoints = async |text: &str| column(&operator.search(json!({"text": text})).await, "endpointId");
    let failed = billing.failure("s", r#""apple""#, "boom").await;
    app.words.catch_up().await.unwrap();
    assert_eq!(endpoints("apple boom").await, json!(["billing"]));
    operator.post(&format!("/api/event/change/{}", ids(&failed)), json!({"eventContent": r#""pear""#})).await.ok();
    app.words.catch_up().await.unwrap();
    assert_eq!((endpoints("apple").await, endpoints("pear").await), (json!(["mail"]), json!(["billing"])));
}

#[tokio::test]
async fn an_events_words_last_as_long_as_its_last_message_and_pass_to_no_other() {
    let app = TestApp::start().await;
    let (billing, mail, owner) = (app.worker("billing").await, app.worker("mail").await, app.token(Owner).await);
    let endpoints = async |text: &str| column(&owner.search(json!({"text": text})).await, "endpointId");
    billing.publish("s", r#""apple""#).await;
    app.words.catch_up().await.unwrap();
    for (worker, left) in [(mail, json!(["billing"])), (billing, json!([]))] {
        worker.drain().await;
        owner.post("/api/admin/purges", json!({"olderThanDays": 0})).await.ok();
        worker.publish("s", r#""pear""#).await;
        app.words.catch_up().await.unwrap();
        assert_eq!(endpoints("apple").await, left);
    }
}
