//! A write with its types erased, so that each database's writer is compiled once, and its callers' futures stay small.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tracing::{Instrument, Span};

use super::{Tx, failure};
use crate::error::{Error, Result};

pub(super) trait Write: Send {
    /// It may be run again, in another transaction.
    fn run(&mut self, tx: Tx) -> BoxFuture<'_, Result<()>>;
    /// Gives the caller the outcome of the last run, unless the commit failed.
    fn answer(self: Box<Self>, commit: Result<()>);
}

struct Waiting<W, T> {
    write: W,
    /// The caller's, since the write runs in another task.
    span: Span,
    outcome: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

pub(super) fn erase<T, F>(
    write: impl FnOnce(Tx) -> F + Clone + Send + 'static,
) -> (Box<dyn Write>, oneshot::Receiver<Result<T>>)
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    (Box::new(Waiting { write, span: Span::current(), outcome: Err(failure::unreachable()), reply }), answer)
}

impl<W, F, T> Write for Waiting<W, T>
where
    W: FnOnce(Tx) -> F + Clone + Send,
    F: Future<Output = Result<T>> + Send + 'static,
    T: Send,
{
    fn run(&mut self, tx: Tx) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // A bug in one write must not take the only writer with it.
            let outcome = AssertUnwindSafe(self.write.clone()(tx)).catch_unwind().instrument(self.span.clone()).await;
            self.outcome = outcome.unwrap_or_else(|_| Err(Error::internal("a write panicked")));
            self.outcome.as_ref().map(drop).map_err(Error::clone)
        })
    }

    fn answer(self: Box<Self>, commit: Result<()>) {
        self.reply.send(commit.and(self.outcome)).ok();
    }
}
