use leptos::prelude::*;
use weir_model::{Action, Job, JobAction, JobState, StopReason};

use crate::components::*;
use crate::context::may;
use crate::{format, links};

#[component]
pub fn JobPage<'a>(job: &'a Job) -> AnyView {
    let title = &format::job_title(job.action, job.total);
    let may_cancel = job.state.is_active() && may(Action::CancelJob);
    view! {
        <Page title>
            <Live id="progress">
                <Heading title>
                    <JobBadge state=job.state/>
                    <Aside slot>
                        {may_cancel.then(|| view! {
                            <PostButton action=format!("{}/cancel", links::job(&job.job_id))>"Cancel job"</PostButton>
                        })}
                    </Aside>
                </Heading>
                <Account job/>
                <JobProgress job/>
                <Stats>
                    <Stat label="Done" value=job.done/>
                    <Stat label="Had moved on" value=job.moved_on/>
                    {(job.action == JobAction::Resubmit).then(|| view! {
                        <Stat label="Completed since" value=job.succeeded tone=Tone::Good/>
                        <Stat label="Failed again" value=job.failed_again tone=Tone::Bad/>
                    })}
                </Stats>
            </Live>
            <Panel title="About">
                <Facts>
                    <Fact name="Reason">{job.reason.clone()}</Fact>
                    <Fact name="Started"><Moment at=job.created_at/>{format!(" by {}", job.started_by)}</Fact>
                    <Fact name="Rate">
                        {job.rate_per_second.map_or("As fast as possible".into(), |rate| format!("{rate} a second"))}
                    </Fact>
                    <Fact name="Chosen from">
                        {match &job.failure_group_id {
                            Some(id) => view! { <a href=links::group(id)>"A failure group"</a> }.into_any(),
                            None => view! { <Muted>"A list"</Muted> }.into_any(),
                        }}
                    </Fact>
                </Facts>
            </Panel>
        </Page>
    }
    .into_any()
}

/// Says how the job stands.
#[component]
fn Account<'a>(job: &'a Job) -> AnyView {
    let notice = |tone, text: &str| view! { <Notice tone>{text}</Notice> }.into_any();
    let left = format::count(job.total - job.done, "message");
    match job.state {
        JobState::Trial => {
            notice(Tone::Info, "Trying the first few, and waiting for an agent to finish them before going on.")
        }
        JobState::Running => {
            notice(Tone::Info, &format!("{left} to go. You can leave this page: the job runs on the server."))
        }
        JobState::Completed => notice(Tone::Good, "Every message has been dealt with."),
        JobState::Stopped if job.stop_reason == Some(StopReason::StarterLostRight) => notice(
            Tone::Warn,
            &format!("Stopped, because {} may no longer run jobs. {left} left untouched.", job.started_by),
        ),
        JobState::Stopped => notice(
            Tone::Warn,
            &format!("Stopped, because the failures recurred. {left} left untouched. Fix the cause, then start again."),
        ),
        JobState::Cancelled => notice(Tone::Info, &format!("Cancelled, with {left} left untouched.")),
    }
}
