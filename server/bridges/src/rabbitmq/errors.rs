//! The errors with which RabbitMQ closes a channel or a connection. The codes are those of AMQP 0-9-1.

/// The broker has closed the channel. The connection is still open, and is usable once the channel is reopened.
#[derive(Debug, thiserror::Error)]
#[error("RabbitMQ says {text}")]
pub(super) struct ChannelClosed {
    pub code: u16,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
#[error("RabbitMQ says {text}")]
pub(super) struct ConnectionClosed {
    pub code: u16,
    pub text: String,
}

impl ChannelClosed {
    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_consumer_timeout(&self) -> bool {
        self.code == 406 && self.text.contains("timed out")
    }
}

impl ConnectionClosed {
    pub fn is_access_refused(&self) -> bool {
        self.code == 403
    }

    /// Whether the broker could not accept what it was sent, rather than being shut down or failing itself.
    pub fn is_frame_error(&self) -> bool {
        (501..=505).contains(&self.code)
    }
}
