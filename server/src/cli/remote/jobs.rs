//! `weir jobs` lists the jobs, or shows, follows or cancels one.

use anyhow::Result;
use serde_json::json;
use weir_model::{Job, JobDetail, JobOutcome, JobReport, JobState, StopReason, format, links};

use super::client::{Answer, Client, Effect};
use super::layout::{age, fields, section, table, time};
use super::paging::{Limit, List};
use super::{follow, lookup};
use crate::cli::output::{Format, one_line};

const FAILURES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Jobs {
    /// Show only this job
    #[arg(conflicts_with = "limit")]
    id: Option<String>,
    /// Show its progress until it ends, and exit with 0 only if it succeeded
    #[arg(long, short, requires = "id")]
    follow: bool,
    /// Stop it. What it has done stays done
    #[arg(long, requires = "id", conflicts_with = "follow")]
    cancel: bool,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    format: Format,
}

pub async fn run(client: &Client, Jobs { id, follow, cancel, limit, format }: Jobs) -> Result<()> {
    let Some(id) = id else { return list(client, limit, format).await };
    let mut job = lookup::job(client, &id).await?;
    let id = job.record.report.job.job_id.clone();
    if follow {
        return follow::job(client, &id, format).await;
    }
    if cancel {
        client.post::<Job>(Effect::IdempotentChange, &format!("{}/cancel", path(&id)), json!({})).await?;
        job = client.get(&path(&id)).await?;
    }
    format.print(&job.json, || describe(client, &job.record))
}

pub fn path(id: &str) -> String {
    format!("/api/jobs/{}", links::escape(id))
}

async fn list(client: &Client, limit: Limit, format: Format) -> Result<()> {
    let Answer { record: jobs, json } = List::Jobs.read(client, limit).await?;
    let headings = ["JOB", "ACTION", "ENDPOINT", "STATE", "DONE", "FAILED", "AGE", "BY", "REASON"];
    format.print(&json, || match jobs.as_slice() {
        [] => "There are no jobs.".into(),
        _ => table(headings, jobs.iter().map(row)),
    })
}

fn row(report: &JobReport) -> [String; 9] {
    let job = &report.job;
    [
        job.job_id.to_string(),
        job.action.to_string(),
        job.endpoint_id.as_deref().unwrap_or_default().into(),
        state(report),
        format!("{}/{}", format::number(job.done - job.in_flight), format::number(job.total)),
        format::number(job.failures()),
        age(job.created_at),
        job.started_by.clone(),
        format::shorten(&job.reason, 60),
    ]
}

/// A job's state, or its outcome once it has gone through all of its messages.
pub fn state(report: &JobReport) -> String {
    match (report.job.state, report.outcome) {
        (JobState::Completed, JobOutcome::Pending) => "Awaiting outcomes".into(),
        (JobState::Completed, outcome) => format::words(outcome.as_str()),
        (state, _) => format::words(state.as_str()),
    }
}

/// Accounts for all of a job's messages, as in "40 completed, 20 in flight, 900 not reached".
pub fn progress(JobReport { job, skipped, remaining, .. }: &JobReport) -> String {
    let counts = [
        (if job.action.delivers() { 0 } else { job.done - job.moved_on }, "done"),
        (job.succeeded, "completed"),
        (job.sent_back, "sent back and not returned"),
        (job.failed_again, "failed again"),
        (job.failed_otherwise, "failed for another cause"),
        (*skipped, "skipped meanwhile"),
        (job.moved_on, "already handled by someone else"),
        (job.in_flight, "in flight"),
        (*remaining, "not reached"),
    ];
    let parts = counts.into_iter().filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.map(|(count, what)| format!("{} {what}", format::number(count))));
    if parts.is_empty() { "nothing matched".into() } else { parts.join(", ") }
}

/// What the job is waiting for, and what is wrong at the endpoints that have its messages.
pub fn delays(report: &JobReport) -> Vec<String> {
    let holdups = report.holdups.iter().map(|it| format!("{}: {}", it.endpoint_id, it.condition.detail));
    report.waiting_for.iter().cloned().chain(holdups).map(|sentence| one_line(&sentence)).collect()
}

pub fn describe(client: &Client, JobDetail { report, failures, .. }: &JobDetail) -> String {
    let job = &report.job;
    let stop_reason = job.stop_reason.map(|reason| match reason {
        StopReason::FailuresRecurred => "The failures recurred.",
        StopReason::OtherFailures => "Messages failed for another cause.",
        StopReason::StarterLostRight => "Whoever started it may no longer run jobs.",
        StopReason::EndpointRetired => "Its endpoint was retired.",
    });
    let facts = fields([
        ("Job", Some(job.job_id.to_string())),
        ("Action", Some(format::job_title(job.action, job.total))),
        ("State", Some(state(report))),
        ("Why", stop_reason.map(String::from)),
        ("Progress", Some(progress(report))),
        ("Endpoint", job.endpoint_id.as_ref().map(ToString::to_string)),
        ("Group", job.failure_group_id.as_ref().map(ToString::to_string)),
        ("Cause", job.cause.clone()),
        ("Reason", Some(job.reason.clone())),
        ("Started", Some(format!("{} by {}", time(job.created_at), job.started_by))),
        ("Console", Some(format!("{}{}", client.url(), links::job(&job.job_id)))),
    ]);
    let rows = failures.iter().take(FAILURES_SHOWN).map(|failure| {
        [failure.message_id.to_string(), failure.failure_group_id.to_string(), format::error_line(&failure.error)]
    });
    let failed = if failures.is_empty() { String::new() } else { table(["MESSAGE", "GROUP", "ERROR"], rows) };
    let title = if failures.len() > FAILURES_SHOWN { "The first failures" } else { "Failures" };
    facts + &section("Waiting", &delays(report).join("\n")) + &section(title, &failed)
}
