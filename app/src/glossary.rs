//! Defines the terms that the console explains, so that each has one name and one explanation on every page.

macro_rules! terms {
    ($($term:ident, $name:literal: $meaning:literal;)+) => {
        /// A word that a first-time operator may not know.
        #[derive(Clone, Copy, Debug)]
        pub enum Term {
            $($term,)+
        }

        impl Term {
            pub const ALL: &[Self] = &[$(Self::$term,)+];

            /// The id of the element that holds the explanation.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$term => concat!("term-", stringify!($term)),)+
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$term => $name,)+
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$term => $meaning,)+
                }
            }
        }
    };
}

terms! {
    Message, "Events and messages": "An event is published once. Each endpoint that subscribes to its type gets its \
        own copy, called a message, with its own status and attempts.";
    Endpoint, "Endpoints and agents": "An endpoint is a named queue in Weir. An agent is your program, which uses the \
        endpoint's key to publish events or to process the endpoint's messages.";
    State, "An endpoint's state": "Stalled: agents poll, but have settled nothing in five minutes of work waiting. \
        Behind: a message has waited 15 minutes. Agent silent: an agent holds a message, but has stopped calling. Idle: \
        there is no work, and no agent. The endpoint's page explains any other warning.";
    Session, "Session": "Messages with the same session, such as an order number, are delivered in order, one at a \
        time. It has nothing to do with signing in.";
    Backlog, "Backlog": "All the messages that agents have still to finish: pending, retrying, deferred and \
        processing. Failed ones are counted separately. An event type's backlog includes its unrouted events.";
    Pending, "Pending": "The message is next in its session, and is ready for an agent to take.";
    Deferred, "Deferred": "The message is behind an earlier one in its session. It is delivered once that one has \
        completed or been skipped.";
    Scheduled, "Scheduled": "The event was published with a delay. Its message joins its session when that time comes.";
    Retrying, "Retrying": "An attempt has failed, and Weir will deliver the message again by itself after a delay.";
    Failed, "Failed": "The message has no retry left, and blocks its session until it is resubmitted or skipped. This \
        includes dead-lettered messages, whose lease ran out five times in a row.";
    Lease, "Processing and leases": "A message is processing while an agent holds it. The agent has it for a limited \
        time, called a lease. If that runs out, Weir delivers the message again.";
    Poll, "Polling and settling": "An agent polls to ask Weir for its next message. It then settles the message, by \
        reporting that it has completed or failed.";
    SentBack, "Sent back": "A bridge has returned the message to the broker that it came from. Weir cannot see \
        whether it succeeds there, but imports it again if it fails.";
    Resubmit, "Resubmit, replay and skip": "Resubmit delivers a failed message again, in its place in its session. \
        Replay delivers an event as a new message, even if it has completed. Skip gives up on a message, so that its \
        session can go on.";
    Advice, "Advice and Classify": "Weir's guess, from the text of the error, at whether a resubmit will help. Classify asks for \
        that guess, and does nothing to the message.";
    InFlight, "In flight": "The job has resubmitted or replayed the message, which has neither completed nor failed yet.";
    AlreadyHandled, "Already handled": "The message changed after the job had started, for example because a \
        colleague skipped it. The job left it alone.";
    Report, "Mark as reported": "Records on the message that you have reported it elsewhere, with the ticket if you \
        give one. It notifies nobody, and does not change the message's status.";
    Chain, "Chain": "The events that share a correlation id, such as an order and everything that agents published \
        while they handled it.";
    Acknowledge, "Acknowledge": "Puts your name on the alert, so that others know that you are working on it. Its \
        PagerDuty incident is acknowledged too. The alert stays open until its cause is gone.";
    Silence, "Silence": "Keeps an alert from being sent to any channel for the time that you choose, even if it \
        closes and opens again. It is still listed in the console.";
    Hold, "Put on hold": "Silences every alert about this failure group until the time that you choose, such as the \
        day of a planned fix. Its messages stay failed, and can still be resubmitted.";
}
