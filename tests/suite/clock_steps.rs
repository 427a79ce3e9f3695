//! The wall clock jumps, and no time passes.

use crate::harness::*;

const DAY: i64 = 86_400;

#[tokio::test]
async fn a_step_opens_no_window_and_holds_none_shut_for_long() {
    for (algorithm, step) in [("FixedWindow", DAY), ("FixedWindow", -DAY), ("Smooth", DAY), ("Smooth", -DAY)] {
        let app = TestApp::with(&[
            ("RateLimiting__Admin__PermitLimit", "4"),
            ("RateLimiting__Admin__Algorithm", algorithm),
            ("UiRateLimiting__PermitLimit", "4"),
        ])
        .await;
        let (owner, stranger) = (app.token(Owner).await, app.anonymous());
        let passing = async |tries| {
            let admin = race(tries, |_| owner.get("/api/admin/users")).await;
            (count(&admin, 200), count(&race(tries, |_| stranger.get("/")).await, 303))
        };
        assert_eq!(passing(2).await, (2, 2));
        app.advance(10).await;
        app.clock.step(step);
        assert_eq!(passing(6).await, (2, 2), "{algorithm} {step}");
        app.clock.step(step);
        assert_eq!(passing(1).await, (0, 0), "{algorithm} {step}");
        app.advance(70).await;
        if app.store.is_shared() && step < 0 {
            // A shared window that now ends in the far future is cut to one period when it is next used.
            passing(1).await;
            app.advance(70).await;
        }
        assert_eq!(passing(6).await, (4, 4), "{algorithm} {step}");
    }
}

#[tokio::test]
async fn a_step_neither_lifts_nor_extends_a_lock() {
    for step in [DAY, -DAY] {
        let app = TestApp::start().await;
        app.user(Owner).await;
        let login = async |password| app.anonymous().login("owner@example.com", password).await;
        race(5, |_| login("guess")).await;
        app.clock.step(step);
        app.advance(899).await;
        login(PASSWORD).await.is(401);
        let report = app.token(Owner).await.get("/api/admin/security").await.ok();
        assert_eq!(column(&report["lockedAccounts"], "email"), json!(["owner@example.com"]));
        app.advance(1).await;
        login(PASSWORD).await.is(303);
    }
}
