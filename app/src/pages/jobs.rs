use leptos::prelude::*;
use weir_model::{Action, Job, JobAction, JobPreview, JobState, StopReason};

use crate::components::*;
use crate::{Context, Page, format, links};

/// How many the form offers to try first.
pub const TRIAL: i64 = 10;

/// `group` or `ticked` says what was chosen, and goes back with the form.
pub fn new(context: &Context, action: JobAction, preview: &JobPreview, group: &str, ticked: Vec<String>) -> Page {
    let title = format!("{} {}", format::words(action.as_str()), format::count(preview.total, "message"));
    let lead = match action {
        JobAction::Resubmit => {
            "Each is delivered again, in its own place in its session. The job stops by itself if the failures recur."
        }
        JobAction::Skip => {
            "They will never be delivered, and their sessions move on without them. This cannot be undone."
        }
    };
    let page = Page::new(&title).fixed(heading(&title, lead, vec![]));
    if preview.total == 0 {
        return page.fixed(panel(
            "What it will touch",
            empty("Nothing to do", "None of the chosen messages is in a state that allows this."),
        ));
    }
    let posted = &context.posted;
    let rates = [
        ("", "As fast as possible"),
        ("1000", "1,000 a second"),
        ("100", "100 a second"),
        ("10", "10 a second"),
        ("1", "1 a second"),
    ];
    let tries_first = if posted.has("asOf") { posted.has("trial") } else { preview.total > TRIAL };
    let fields = views![
        (hidden("action", action.as_str()), hidden("group", group), hidden("asOf", preview.as_of.to_string())),
        ticked.into_iter().map(|id| hidden("message", id)).collect_view(),
        view! { <Field label="Reason" name="reason" value=posted.text("reason") hint="It goes into each message's audit." required=true autofocus=true/> },
        select(
            "Rate",
            "rate",
            rates.map(|(value, label)| (value.into(), label.into())).into(),
            &posted.or("rate", "100")
        ),
        (action == JobAction::Resubmit).then(|| checkbox(
            "Try ten first, and go on only if all of them complete",
            "trial",
            tries_first
        )),
        row_of(views![
            submit(&title, if action == JobAction::Skip { "danger" } else { "primary" }),
            link_button("/failures", "Cancel", "")
        ]),
    ];
    let scope = format!(
        "The oldest {} of {}, with {} waiting behind. Later failures are left alone.",
        preview.sample.len(),
        format::number(preview.total),
        format::count(preview.waiting, "message")
    );
    page.fixed(panel("How", padded(views![post_form("/jobs", "stack", fields)]))).fixed(panel(
        "What it will touch",
        (padded(views![muted(scope)]), message_table(&preview.sample, ().into_any())),
    ))
}

fn state_badge(job: &Job) -> AnyView {
    let tone = match job.state {
        JobState::Trial | JobState::Running => "info",
        JobState::Completed => "good",
        JobState::Stopped => "bad",
        JobState::Cancelled => "plain",
    };
    badge(tone, format::words(job.state.as_str()))
}

fn title(job: &Job) -> String {
    format!("{} {}", format::words(job.action.as_str()), format::count(job.total, "message"))
}

fn progress(job: &Job) -> AnyView {
    view! { <progress max=job.total.max(1) value=job.done aria-label="Progress"></progress> }.into_any()
}

pub fn show(context: &Context, job: &Job) -> Page {
    let here = links::job(&job.job_id);
    let cancel = (job.state.is_active() && context.may(Action::CancelJob))
        .then(|| post_button(format!("{here}/cancel"), "Cancel job", ""));
    let left = format::count(job.total - job.done, "message");
    let account = match job.state {
        JobState::Trial => {
            notice("info", "Trying the first few, and waiting for an agent to finish them before going on.")
        }
        JobState::Running => {
            notice("info", format!("{left} to go. You can leave this page: the job runs on the server."))
        }
        JobState::Completed => notice("good", "Every message has been dealt with."),
        JobState::Stopped if job.stop_reason == Some(StopReason::StarterLostRight) => notice(
            "warn",
            format!("Stopped, because {} may no longer run jobs. {left} left untouched.", job.started_by),
        ),
        JobState::Stopped => notice(
            "warn",
            format!("Stopped, because the failures recurred. {left} left untouched. Fix the cause, then start again."),
        ),
        JobState::Cancelled => notice("info", format!("Cancelled, with {left} left untouched.")),
    };
    let mut figures = vec![("Done", job.done, "", None), ("Had moved on", job.moved_on, "", None)];
    if job.action == JobAction::Resubmit {
        figures.extend([
            ("Completed since", job.succeeded, "good", None),
            ("Failed again", job.failed_again, "bad", None),
        ]);
    }
    let about = facts(vec![
        ("Reason", job.reason.clone().into_any()),
        ("Started", (moment(job.created_at), format!(" by {}", job.started_by)).into_any()),
        (
            "Rate",
            job.rate_per_second.map_or("As fast as possible".into(), |rate| format!("{rate} a second")).into_any(),
        ),
        (
            "Chosen from",
            job.failure_group_id
                .as_ref()
                .map_or_else(|| muted("A list"), |id| link(links::group(id), "A failure group")),
        ),
    ]);
    Page::new(title(job))
        .live(
            "progress",
            (heading(title(job), state_badge(job), views![cancel]), account, progress(job), stats(figures)),
        )
        .fixed(panel("About", about))
}

pub(super) fn job_table(jobs: &[Job]) -> AnyView {
    let row = |job: &Job| {
        let name = stacked(link(links::job(&job.job_id), title(job)), format::shorten(&job.reason, 100));
        (
            format!("j{}", job.job_id),
            views![name, state_badge(job), progress(job), muted(job.started_by.clone()), ago(job.created_at)],
        )
    };
    table(&["Job", "State", "~Progress", "~By", "~#Started"], jobs.iter().map(row).collect(), ().into_any())
}
