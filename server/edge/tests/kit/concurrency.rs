use futures_util::poll;
use weir_edge::{Clock, Concurrency};

#[tokio::test]
async fn the_queue_is_oldest_first_and_a_dropped_wait_frees_its_place() {
    let limiter = Concurrency::new("p", 1, 2, Clock::manual());
    let running = limiter.acquire("a").await.unwrap();
    let [mut first, mut gives_up, mut last] = ["b", "c", "d"].map(|caller| Box::pin(limiter.acquire(caller)));
    assert!(poll!(&mut first).is_pending() && poll!(&mut gives_up).is_pending());
    assert_eq!(limiter.acquire("e").await.unwrap_err().retry_after, None);
    drop(gives_up);
    assert!(poll!(&mut last).is_pending());
    assert_eq!((limiter.running(), limiter.queued()), (1, 2));
    drop(running);
    assert!(poll!(&mut last).is_pending());
    drop(first.await.unwrap());
    last.await.unwrap();
}
