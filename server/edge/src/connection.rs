//! One connection's socket, and whether it may be shed to make room for another.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{Notify, OwnedSemaphorePermit};
use tokio::time::{Sleep, sleep};

use crate::{BufferBudget, Reservation};

pub(crate) const MAX_HEAD: usize = 32 * 1024;
/// hyper's first buffer. A head that outgrows it is charged to the budget.
const FREE_HEAD: usize = 8 * 1024;
const SMALL_ANSWER: usize = 512;
const LINGER: Duration = Duration::from_secs(2);

/// The connections that are waiting on their client, longest wait first.
#[derive(Default)]
pub(crate) struct IdleList(Mutex<(u64, BTreeMap<u64, Arc<Notify>>)>);

impl IdleList {
    /// Tells the longest idle connection to close. False if there is none.
    pub fn shed_one(&self) -> bool {
        self.0.lock().1.pop_first().map(|(_, shed)| shed.notify_one()).is_some()
    }
}

pub(crate) struct Activity {
    list: Arc<IdleList>,
    pub shed: Arc<Notify>,
    state: Mutex<ActivityState>,
}

#[derive(Default)]
struct ActivityState {
    idle_ticket: Option<u64>,
    /// Bytes read since the last answer, until they make a whole head.
    head_bytes: Option<usize>,
    body_unread: bool,
}

impl Activity {
    pub fn new(list: Arc<IdleList>) -> Arc<Self> {
        let activity = Arc::new(Self { list, shed: Arc::default(), state: Mutex::default() });
        activity.await_head();
        activity
    }

    pub fn await_head(&self) {
        let mut state = self.state.lock();
        state.head_bytes = Some(0);
        let (tickets, idle) = &mut *self.list.0.lock();
        state.idle_ticket.get_or_insert_with(|| {
            *tickets += 1;
            idle.insert(*tickets, self.shed.clone());
            *tickets
        });
    }

    /// Still sheddable, or stalled bodies could hold every connection.
    pub fn await_body(&self) {
        let mut state = self.state.lock();
        (state.head_bytes, state.body_unread) = (None, true);
    }

    pub fn work(&self) {
        let mut state = self.state.lock();
        (state.head_bytes, state.body_unread) = (None, false);
        if let Some(ticket) = state.idle_ticket.take() {
            self.list.0.lock().1.remove(&ticket);
        }
    }

    fn note_read(&self, bytes: usize) {
        if let Some(head) = &mut self.state.lock().head_bytes {
            *head += bytes;
        }
    }

    fn head_bytes(&self) -> usize {
        self.state.lock().head_bytes.unwrap_or(0)
    }

    fn has_unread_input(&self) -> bool {
        let state = self.state.lock();
        state.body_unread || state.head_bytes.is_some_and(|bytes| bytes > FREE_HEAD)
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.work();
    }
}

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
            self.write_deadline = None;
            return write;
        }
        ready!(self.write_deadline.get_or_insert_with(|| Box::pin(sleep(self.write_stall))).as_mut().poll(cx));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Io {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Before the read, so that a body which arrived together with its head is never taken for one.
        if self.large_head.is_none() && self.activity.head_bytes() >= FREE_HEAD {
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
            if !this.activity.has_unread_input() {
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
