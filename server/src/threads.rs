use crate::error::{Error, Result};

/// For work that may lower its priority, which cannot be raised again, and so must not run on a thread of the pool.
pub async fn on_own_thread<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name(name.into()).spawn(move || answer.send(work()).ok()).map_err(Error::internal)?;
    answered.await.map_err(Error::internal)
}
