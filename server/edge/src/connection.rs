//! One connection's socket, with its bounds on large heads, slow readers and unwelcome clients.

use std::io::{self, ErrorKind, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep};

use crate::idle::Activity;
use crate::stream::Stream;
use crate::{BufferBudget, FairQueue, Reservation};

pub(crate) const MAX_HEAD: usize = 32 * 1024;
/// hyper's first buffer. A head that outgrows it is charged to the budget.
const FREE_HEAD: usize = 8 * 1024;
/// An answer of up to this size may wait for its reader without being charged.
const FREE_ANSWER: usize = 64 * 1024;
const SMALL_ANSWER: usize = 512;
const LINGER: Duration = Duration::from_secs(2);

/// What all connections share.
pub(crate) struct Bounds {
    pub large_heads: BufferBudget,
    pub unread_answers: BufferBudget,
    pub write_stall: Duration,
    pub slow_lane: Option<Arc<FairQueue>>,
}

/// The permit lives here, not in the task, so that an upgraded connection still counts.
pub(crate) struct Io {
    stream: Stream,
    peer: IpAddr,
    activity: Arc<Activity>,
    bounds: Arc<Bounds>,
    large_head: Option<Reservation>,
    /// The most that has been offered for writing since the last flush, which is what hyper is holding.
    unsent: usize,
    stall: Option<Stall>,
    turn: Option<BoxFuture<'static, ()>>,
    has_hung_up: bool,
    linger_deadline: Option<Pin<Box<Sleep>>>,
    _permit: OwnedSemaphorePermit,
}

/// An answer that the client is not reading as fast as we write it.
struct Stall {
    deadline: Pin<Box<Sleep>>,
    _memory: Option<Reservation>,
}

impl Io {
    pub fn new(
        stream: Stream,
        peer: IpAddr,
        permit: OwnedSemaphorePermit,
        activity: Arc<Activity>,
        bounds: Arc<Bounds>,
    ) -> Self {
        Self {
            stream,
            peer,
            activity,
            bounds,
            large_head: None,
            unsent: 0,
            stall: None,
            turn: None,
            has_hung_up: false,
            linger_deadline: None,
            _permit: permit,
        }
    }

    /// A connection joins the slow lane only once it has sent something, or its turn would be long past by then.
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.bounds.slow_lane.is_some() && self.activity.is_unwelcome.load(Relaxed) {
            ready!(self.stream.poll_readable(cx))?;
            self.activity.is_unwelcome.store(false, Relaxed);
            self.activity.note_arrival();
            self.join_slow_lane();
        }
        if let Some(turn) = &mut self.turn {
            ready!(turn.as_mut().poll(cx));
            self.turn = None;
        }
        Poll::Ready(Ok(()))
    }

    /// False if there is none.
    fn join_slow_lane(&mut self) -> bool {
        let peer = self.peer;
        self.turn = self.bounds.slow_lane.clone().map(|lane| async move { lane.wait_turn(peer).await }.boxed());
        self.turn.is_some()
    }

    /// Fails a write to a client that has stopped reading, or whose answer there is no memory to hold.
    fn unless_stalled<T>(&mut self, cx: &mut Context<'_>, write: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let Bounds { unread_answers, write_stall, .. } = &*self.bounds;
        match (&mut self.stall, write.is_ready()) {
            (None, true) => return write,
            (Some(stall), true) => {
                stall.deadline.as_mut().reset(Instant::now() + *write_stall);
                return write;
            }
            (Some(_), false) => {}
            (None, false) => {
                let charge = || unread_answers.reserve(self.unsent).ok_or(ErrorKind::OutOfMemory);
                let memory = (self.unsent > FREE_ANSWER).then(charge).transpose()?;
                self.stall = Some(Stall { deadline: Box::pin(sleep(*write_stall)), _memory: memory });
                self.activity.set_sending(true);
            }
        }
        match self.stall.as_mut().map(|stall| stall.deadline.as_mut().poll(cx)) {
            Some(Poll::Ready(())) => Poll::Ready(Err(ErrorKind::TimedOut.into())),
            _ => Poll::Pending,
        }
    }
}

impl AsyncRead for Io {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_turn(cx))?;
        // Before the read, so that a body which arrived together with its head is never taken for one.
        if self.large_head.is_none() && self.activity.head_bytes() >= FREE_HEAD {
            self.large_head = Some(self.bounds.large_heads.reserve(MAX_HEAD).ok_or(ErrorKind::OutOfMemory)?);
        }
        let before = buf.filled().len();
        let read = ready!(self.stream.pinned().poll_read(cx, buf));
        let has_hung_up = match &read {
            Ok(()) => buf.filled().len() == before,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        };
        // Closing a connection costs as much as a request, and a flood's all end together, so that takes a turn too.
        if has_hung_up && !std::mem::replace(&mut self.has_hung_up, true) && self.join_slow_lane() {
            return self.poll_read(cx, buf);
        }
        read?;
        self.activity.note_read(buf.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Io {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let write = self.stream.pinned().poll_write(cx, buf);
        self.unless_stalled(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // `send` is a shorter way through the kernel than `writev`, and worth copying a small answer for.
        let mut joined = [0; SMALL_ANSWER];
        let length = bufs.iter().map(|buf| buf.len()).sum::<usize>();
        self.unsent = self.unsent.max(length);
        if length <= SMALL_ANSWER {
            let length = io::Write::write_vectored(&mut &mut joined[..], bufs)?;
            return self.poll_write(cx, &joined[..length]);
        }
        let write = self.stream.pinned().poll_write_vectored(cx, bufs);
        self.unless_stalled(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// It is called once all that was waiting has been written.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // TLS may still hold a record.
        let flush = self.stream.pinned().poll_flush(cx);
        if flush.is_pending() {
            return self.unless_stalled(cx, flush);
        }
        self.unsent = 0;
        if self.stall.take().is_some() {
            self.activity.set_sending(false);
        }
        flush
    }

    /// Closing with input unread resets the connection, and the client would lose our 413 or 401.
    /// So the rest is read and dropped, for a moment.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = &mut *self;
        if this.linger_deadline.is_none() {
            ready!(this.stream.pinned().poll_shutdown(cx))?;
            if !this.activity.has_unread_body() && this.activity.head_bytes() < FREE_HEAD {
                return Poll::Ready(Ok(()));
            }
        }
        let deadline = this.linger_deadline.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let mut discarded = [0; 16 * 1024];
        while deadline.as_mut().poll(cx).is_pending() {
            let mut buf = ReadBuf::new(&mut discarded);
            if ready!(this.stream.pinned().poll_read(cx, &mut buf)).is_err() || buf.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
