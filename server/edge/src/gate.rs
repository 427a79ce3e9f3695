use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::{Client, Clock, Meter, Overload, Partition, Peer, ProxyTrust, Rate, Refusal, Window, Work};

/// The settings of a [`Gate`].
#[derive(Clone, Copy, Debug)]
pub struct GateLimits {
    /// When false, everything passes.
    pub enabled: bool,
    /// The window for each address, and for each signed-in user.
    pub rate: Rate,
    /// Requests in flight. Nothing queues.
    pub concurrency: usize,
    /// Gives signed-in users their own windows, and keeps a tenth of the concurrency for them.
    pub separate_signed_in: bool,
    /// How much of an IPv6 address names one client.
    pub ipv6_prefix_bits: u8,
}

impl Default for GateLimits {
    fn default() -> Self {
        Self {
            enabled: true,
            rate: Rate::fixed(300, 60),
            concurrency: 200,
            separate_signed_in: true,
            ipv6_prefix_bits: 128,
        }
    }
}

/// The front door for browsers: a window, then a concurrency ceiling, then overload shedding.
pub struct Gate {
    limits: GateLimits,
    /// The window for anonymous callers.
    pub addresses: Window,
    /// The window for signed-in users: a table of its own, which no flood of addresses can fill.
    pub users: Window,
    /// The concurrency ceiling's counts.
    pub concurrency: Meter,
    /// What anonymous work must pass last.
    pub overload: Overload,
    in_flight: Arc<AtomicUsize>,
}

/// A request's place under the concurrency ceiling. Dropping it frees it.
#[derive(Debug)]
pub struct Pass(Option<Arc<AtomicUsize>>);

impl Gate {
    /// A gate with these limits.
    pub fn new(limits: GateLimits, clock: Clock) -> Self {
        Self {
            limits,
            addresses: Window::new("ui-window", limits.rate, clock.clone()),
            users: Window::new("ui-window", limits.rate, clock.clone()),
            concurrency: Meter::new("ui-concurrency", clock.clone()),
            overload: Overload::new(clock),
            in_flight: Arc::default(),
        }
    }

    /// Admits one request from `client`, who may be signed in as `user`.
    pub fn admit(&self, client: &Client, user: Option<&str>) -> Result<Pass, Refusal> {
        if !self.limits.enabled {
            return Ok(Pass(None));
        }
        let partition = client.partition(self.limits.ipv6_prefix_bits);
        let pass = self.take_place(&partition, user, user.is_some())?;
        match user {
            Some(_) => {
                self.overload.note_favoured();
                self.overload.note_familiar(&partition);
            }
            None => self.overload.admit(Work::Render, &partition)?,
        }
        Ok(pass)
    }

    /// Admits a request from someone who is not signed in, but is no part of a flood: a browser that has signed in before,
    /// say. Its address's window holds, and overload does not.
    pub fn admit_vouched(&self, client: &Client) -> Result<Pass, Refusal> {
        if !self.limits.enabled {
            return Ok(Pass(None));
        }
        self.take_place(&client.partition(self.limits.ipv6_prefix_bits), None, true)
    }

    fn take_place(&self, partition: &Partition, user: Option<&str>, may_use_reserve: bool) -> Result<Pass, Refusal> {
        match user.filter(|_| self.limits.separate_signed_in) {
            Some(user) => drop(self.users.spend(user)?),
            None if *partition != Partition::Unknown => drop(self.addresses.spend(partition)?),
            None => {}
        }
        let reserve = if !may_use_reserve && self.limits.separate_signed_in { self.limits.concurrency / 10 } else { 0 };
        let ceiling = self.limits.concurrency - reserve;
        self.in_flight
            .fetch_update(Relaxed, Relaxed, |count| (count < ceiling).then_some(count + 1))
            .map_err(|_| self.concurrency.refuse(partition, None))?;
        self.concurrency.admit();
        Ok(Pass(Some(self.in_flight.clone())))
    }

    /// Admits an anonymous caller's password hash.
    pub fn admit_hash(&self, client: &Client) -> Result<(), Refusal> {
        if !self.limits.enabled {
            return Ok(());
        }
        self.overload.admit(Work::Hash, &client.partition(self.limits.ipv6_prefix_bits))
    }

    /// How many passes are held.
    pub fn in_flight(&self) -> usize {
        self.in_flight.load(Relaxed)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if let Some(in_flight) = &self.0 {
            in_flight.fetch_sub(1, Relaxed);
        }
    }
}

/// Middleware for `axum::middleware::from_fn_with_state` that puts every request through a gate as
/// anonymous. An app with sign-ins calls [`Gate::admit`] itself.
pub async fn protect(State((gate, trust)): State<(Arc<Gate>, ProxyTrust)>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<Peer>().map(|peer| peer.0.ip());
    match gate.admit(&trust.resolve(peer, request.headers()), None) {
        Ok(_pass) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}
