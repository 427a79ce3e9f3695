//! Turns the stages of messages into spans, by OpenTelemetry's conventions for messaging. It runs behind the commits, so
//! that none of them waits for a span or reads a `traceparent` for one.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status};
use opentelemetry_sdk::trace::SdkTracer;
use tokio_util::sync::CancellationToken;
use weir_model::Timestamp;
use weir_store::Store;
use weir_store::signals::{Attempt, AttemptEnding, Stage, StageKind};

use crate::pipeline::Pipeline;
use crate::traceparent;

/// Stages gather for this long, so that one query serves many commits.
const GATHERING: Duration = Duration::from_millis(50);
const STAGES_PER_QUERY: usize = 500;

pub(crate) async fn trace_until(stopping: CancellationToken, store: Store, pipeline: Arc<Pipeline>) {
    let buffer = &store.signals().stages;
    let mut is_running = true;
    while is_running {
        let gathering = async {
            buffer.filled().await;
            tokio::time::sleep(GATHERING).await;
        };
        is_running = stopping.run_until_cancelled(gathering).await.is_some();
        let taken = buffer.take();
        pipeline.backlog.count_overflow(taken.dropped);
        for stages in taken.stages.chunks(STAGES_PER_QUERY) {
            trace(stages, &store, &pipeline).await;
        }
    }
}

async fn trace(stages: &[Stage], store: &Store, pipeline: &Pipeline) {
    let event_ids = Vec::from_iter(stages.iter().map(|stage| &stage.event_id));
    let Ok(traceparents) = store.traceparents(&event_ids).await else {
        return pipeline.backlog.count_loss(stages.len(), "the database could not be read");
    };
    for stage in stages {
        if let Some(traceparent) = traceparents.get(&stage.event_id) {
            pipeline.backlog.wait_for_room().await;
            record(stage, traceparent, &pipeline.tracer);
        }
    }
}

fn record(stage: &Stage, traceparent: &str, tracer: &SdkTracer) {
    let (operation, operation_type, kind) = match stage.kind {
        StageKind::Publish { .. } => ("publish", Some("send"), SpanKind::Producer),
        StageKind::Wait(_) => ("wait", None, SpanKind::Internal),
        StageKind::Process { .. } => ("process", Some("process"), SpanKind::Consumer),
    };
    let mut span = SpanBuilder::from_name(format!("{operation} {}", stage.event_type_id))
        .with_kind(kind)
        .with_start_time(system_time(stage.start))
        .start_with_context(tracer, &traceparent::parse(Some(traceparent)));
    if !span.is_recording() {
        return;
    }
    span.set_attributes([
        KeyValue::new("messaging.system", "weir"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.destination.name", stage.event_type_id.to_string()),
        KeyValue::new("messaging.message.id", stage.event_id.to_string()),
    ]);
    span.set_attributes(operation_type.map(|it| KeyValue::new("messaging.operation.type", it)));
    match &stage.kind {
        StageKind::Publish { subscribers } => span.set_attribute(KeyValue::new("weir.subscribers", *subscribers)),
        StageKind::Wait(attempt) => span.set_attributes(attempt_attributes(attempt)),
        StageKind::Process { attempt, ending, status, group } => {
            span.set_attributes(attempt_attributes(attempt));
            span.set_attribute(KeyValue::new("weir.outcome", outcome(*ending)));
            span.set_attribute(KeyValue::new("weir.message.status", status.as_str()));
            span.set_attributes(group.iter().map(|id| KeyValue::new("weir.failure_group.id", id.to_string())));
            // The agent's own error type is not used, because it is free text that may quote the payload.
            if matches!(ending, AttemptEnding::Failed | AttemptEnding::LeaseExpired) {
                span.set_attribute(KeyValue::new("error.type", outcome(*ending)));
                span.set_status(Status::error(""));
            }
        }
    }
    // The start may come from another replica, whose clock is ahead.
    span.end_with_timestamp(system_time(stage.end.max(stage.start)));
}

fn attempt_attributes(attempt: &Attempt) -> [KeyValue; 3] {
    [
        KeyValue::new("messaging.consumer.group.name", attempt.endpoint_id.to_string()),
        KeyValue::new("weir.message.id", attempt.message_id.to_string()),
        KeyValue::new("weir.attempt", attempt.number),
    ]
}

fn outcome(ending: AttemptEnding) -> &'static str {
    match ending {
        AttemptEnding::Completed => "completed",
        AttemptEnding::Failed => "failed",
        AttemptEnding::LeaseExpired => "lease_expired",
        AttemptEnding::Postponed => "postponed",
        AttemptEnding::SentBack => "sent_back",
        AttemptEnding::HandedBack => "handed_back",
        AttemptEnding::TakenBack => "taken_back",
    }
}

fn system_time(at: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(at.0.max(0) as u64)
}
