//! Under a public URL that has a path.

use crate::harness::*;

const PUBLIC_URL: (&str, &str) = ("Server__PublicUrl", "http://example.com/tools/weir/");

async fn under_a_path() -> Team {
    Team::of(TestApp::with(&[PUBLIC_URL]).await).await
}

#[tokio::test]
async fn every_route_answers_with_the_path_and_without() {
    let Team { owner, .. } = under_a_path().await;
    for path in ["/ready", "/api/overview", "/static/weir.css", "/account/login"] {
        owner.get(path).await.is(200);
        owner.get(&format!("/tools/weir{path}")).await.is(200);
        owner.get(&format!("/tools/weirs{path}")).await.is(404);
    }
}

#[tokio::test]
async fn redirects_stay_under_the_path() {
    let Team { app, .. } = under_a_path().await;
    app.user(Reader).await;
    let stranger = app.anonymous();
    assert_eq!(stranger.get("/tools/weir").await.header("location"), "/tools/weir/account/login");
    let form = stranger.get(stranger.get("/tools/weir/failures").await.header("location")).await.form("/login");
    let signed_in = form.with("email", "reader@example.com").with("password", PASSWORD).send(&stranger).await;
    assert_eq!(signed_in.header("location"), "/tools/weir/failures");
}

#[tokio::test]
async fn every_link_of_a_page_and_of_its_updates_is_under_the_path() {
    let Team { app, worker, .. } = under_a_path().await;
    let message = format!("/messages/{}", ids(&worker.failure("s", "1", "boom").await));
    let owner = app.signed_in(Owner).await;
    let mut circuit = crate::circuits::open(&owner, "page=/failures").await.unwrap();
    circuit.next().await.unwrap();
    let mut pages = vec![text(&circuit.next().await.unwrap()["regions"][0]["html"]).to_owned()];
    pages.push(owner.get("/nowhere").await.text);
    pages.push(owner.form(&format!("{message}/report"), &[]).await.text);
    let everything = crate::pages::every_page(TestApp::with(&[PUBLIC_URL]).await).await;
    pages.extend(everything.into_iter().map(|(_, page)| page.text));
    let links = regex::Regex::new(r#" ([a-z-]+)="(/[^"]*)""#).unwrap();
    for link in pages
        .iter()
        .flat_map(|page| links.captures_iter(page))
        .filter(|link| !["data-page", "value"].contains(&&link[1]))
    {
        assert!(link[2].starts_with("/tools/weir/"), "{}", &link[0]);
    }
}

#[tokio::test]
async fn a_payload_that_holds_a_link_is_left_as_it_is() {
    let Team { app, worker, .. } = under_a_path().await;
    let link = r#"<a href="/x"> src="/y"#;
    let failed = worker.failure(link, &json!(link).to_string(), link).await;
    let page = app.signed_in(Owner).await.get(&format!("/messages/{}/edit", ids(&failed))).await;
    assert!(!page.is(200).text.contains("/weir/x") && !page.text.contains("/weir/y"), "{}", page.text);
}

#[tokio::test]
async fn links_that_leave_weir_have_the_path() {
    let Team { owner, .. } = under_a_path().await;
    let invited = owner.post("/api/admin/users", json!({"email": "new@example.com", "role": "reader"})).await.json();
    assert!(text(&invited["link"]).starts_with("http://example.com/tools/weir/account/reset?"));
    assert_eq!(owner.get("/api/openapi.json").await.ok()["servers"][0]["url"], "/tools/weir");
}
