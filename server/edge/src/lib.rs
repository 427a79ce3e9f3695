#![doc = include_str!("../README.md")]

mod address;
mod body;
mod circuits;
mod clock;
mod concurrency;
mod connection;
mod cpu;
mod exchange;
mod gate;
mod handshakes;
mod idle;
mod meter;
mod overload;
mod proof_of_work;
mod refusal;
mod serve;
mod socket;
mod stream;
mod table;
mod tls;
mod window;

pub use address::{Client, Partition, ProxyTrust};
pub use body::{BodyError, BufferBudget, Reservation};
pub use circuits::{CeilingReached, CircuitCounts, CircuitLimits, Circuits, Slot};
pub use clock::{Clock, system_unix_ms};
pub use concurrency::{Concurrency, Permit, Share, Shares};
pub use cpu::{cpu_quota, lower_thread_priority};
pub use gate::{Gate, GateLimits, Pass, protect};
pub use meter::{Meter, Throttled, Usage};
pub use overload::{Overload, Work};
pub use proof_of_work::ProofOfWork;
pub use refusal::Refusal;
pub use serve::{ConnectionLimits, Listener, Peer, serve, serve_with};
pub use socket::{Ending, Heartbeat, Socket, Upgrade};
pub use tls::Tls;
pub use window::{Algorithm, Allowance, Rate, Window};
