//! Writes an event as one line of text or of JSON.
//!
//! Every refusal is logged, so this is on a flood's path. It builds each line in one string, and formats the time
//! only when that has changed.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::sync::Arc;

use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use weir_model::Timestamp;

use super::REQUEST_ID;
use super::buffer::Buffer;

thread_local! {
    /// The last time that was written, which under a flood is also the next.
    static LAST_TIME: RefCell<(i64, String)> = const { RefCell::new((i64::MIN, String::new())) };
}

pub(super) struct Lines {
    pub buffer: Arc<Buffer>,
    pub as_json: bool,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line { text: String::with_capacity(256), as_json: self.as_json };
        line.open(event.metadata().level().as_str());
        event.record(&mut line);
        if let Ok(id) = REQUEST_ID.try_get() {
            line.string("request_id", id.as_str());
        }
        line.text += if self.as_json { "}\n" } else { "\n" };
        self.buffer.push(&line.text);
    }
}

struct Line {
    text: String,
    as_json: bool,
}

impl Line {
    fn open(&mut self, level: &str) {
        let now = weir_edge::system_unix_ms();
        LAST_TIME.with_borrow_mut(|(at, time)| {
            if *at != now {
                *at = now;
                *time = Timestamp(now).to_string();
            }
            match self.as_json {
                true => self.text.extend(["{\"timestamp\":\"", time, "\",\"level\":\"", level, "\""]),
                false => self.text.extend([time, " ", level]),
            }
        });
    }

    fn name(&mut self, name: &str) {
        self.text.extend(if self.as_json { [",\"", name, "\":"] } else { [" ", name, "="] });
    }

    fn string(&mut self, name: &str, value: &str) {
        let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\');
        if is_plain && name == "message" && !self.as_json {
            return self.text.extend([" ", value]);
        }
        self.name(name);
        if is_plain {
            self.text.extend(["\"", value, "\""]);
        } else if self.as_json {
            write!(self.text, "{}", serde_json::Value::from(value)).ok();
        } else {
            write!(self.text, "{value:?}").ok();
        }
    }

    fn number(&mut self, name: &str, value: impl std::fmt::Display) {
        self.name(name);
        write!(self.text, "{value}").ok();
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.string(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.string(field.name(), &format!("{value:?}"));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.number(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.number(field.name(), value);
    }
}
