//! One connection's socket, with its bounds on large heads and slow readers.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Sleep, sleep};

use crate::idle::{Activity, Phase};
use crate::{BufferBudget, Reservation};

pub(crate) const MAX_HEAD: usize = 32 * 1024;
/// hyper's first buffer. A head that outgrows it is charged to the budget.
const FREE_HEAD: usize = 8 * 1024;
const SMALL_ANSWER: usize = 512;
const LINGER: Duration = Duration::from_secs(2);

/// The permit lives here, not in the task, so that an upgraded connection still counts.
pub(crate) struct Io {
    stream: TcpStream,
    activity: Arc<Activity>,
    budget: BufferBudget,
    large_head: Option<Reservation>,
    write_stall: Duration,
    write_deadline: Option<Pin<Box<Sleep>>>,
    linger_deadline: Option<Pin<Box<Sleep>>>,
    _permit: OwnedSemaphorePermit,
}

impl Io {
    pub fn new(
        stream: TcpStream,
        permit: OwnedSemaphorePermit,
        activity: Arc<Activity>,
        budget: BufferBudget,
        write_stall: Duration,
    ) -> Self {
        let (large_head, write_deadline, linger_deadline) = (None, None, None);
        Self { stream, activity, budget, large_head, write_stall, write_deadline, linger_deadline, _permit: permit }
    }

    /// Fails a write to a client that has stopped reading.
    fn unless_stalled(&mut self, cx: &mut Context<'_>, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            if self.write_deadline.take().is_some() {
                self.activity.restart_wait();
            }
            return write;
        }
        ready!(self.write_deadline.get_or_insert_with(|| Box::pin(sleep(self.write_stall))).as_mut().poll(cx));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Io {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Before the read, so that a body which arrived together with its head is never taken for one.
        if self.large_head.is_none() && matches!(self.activity.phase(), Phase::Head(FREE_HEAD..)) {
            self.large_head = Some(self.budget.reserve(MAX_HEAD).ok_or(ErrorKind::OutOfMemory)?);
        }
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buf))?;
        self.activity.note_read(buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Io {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.unless_stalled(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` is a shorter way through the kernel than `writev`, and worth copying a small answer for.
        let (mut joined, length) = ([0; SMALL_ANSWER], bufs.iter().map(|buf| buf.len()).sum::<usize>());
        if length <= SMALL_ANSWER {
            let length = io::Write::write_vectored(&mut &mut joined[..], bufs)?;
            return self.poll_write(cx, &joined[..length]);
        }
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.unless_stalled(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Closing with input unread resets the connection, and the client would lose our 413 or 401.
    /// So the rest is read and dropped, for a moment.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = &mut *self;
        if this.linger_deadline.is_none() {
            ready!(Pin::new(&mut this.stream).poll_shutdown(cx))?;
            if !matches!(this.activity.phase(), Phase::Body | Phase::Head(FREE_HEAD..)) {
                return Poll::Ready(Ok(()));
            }
        }
        let deadline = this.linger_deadline.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let mut discarded = [0; 16 * 1024];
        while deadline.as_mut().poll(cx).is_pending() {
            let mut buf = ReadBuf::new(&mut discarded);
            if ready!(Pin::new(&mut this.stream).poll_read(cx, &mut buf)).is_err() || buf.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
