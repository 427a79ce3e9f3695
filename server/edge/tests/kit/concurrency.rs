use futures_util::poll;
use weir_edge::{Clock, Concurrency, Shares};

#[tokio::test]
async fn the_queue_is_oldest_first_and_a_dropped_wait_frees_its_place() {
    let limiter = Concurrency::new("p", 1, 2, Clock::manual());
    assert_eq!((limiter.running(), limiter.queued()), (0, 0));
    let running = limiter.acquire("a").await.unwrap();
    let [mut first, mut gives_up, mut last] = ["b", "c", "d"].map(|caller| Box::pin(limiter.acquire(caller)));
    assert!(poll!(&mut first).is_pending() && poll!(&mut gives_up).is_pending());
    assert_eq!(limiter.acquire("e").await.unwrap_err().retry_after, None);
    drop(gives_up);
    assert!(poll!(&mut last).is_pending());
    assert_eq!((limiter.running(), limiter.queued(), limiter.limits()), (1, 2, (1, 2)));
    drop(running);
    assert!(poll!(&mut last).is_pending());
    drop(first.await.unwrap());
    last.await.unwrap();
}

#[test]
fn a_key_holds_so_many_shares_and_gets_each_back() {
    let shares = Shares::default();
    let take = |count| Vec::from_iter((0..count).filter_map(|_| shares.take("k", 3)));
    let mut held = take(5);
    assert_eq!((held.len(), shares.take("other", 3).is_some()), (3, true));
    for free in 1..=3 {
        held.pop();
        assert_eq!(take(5).len(), free);
    }
}
