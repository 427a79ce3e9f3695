use leptos::prelude::*;
use weir_model::{Job, JobState};

use crate::components::*;
use crate::{format, links};

#[component]
pub fn JobBadge(state: JobState) -> impl IntoView {
    let tone = match state {
        JobState::Trial | JobState::Running => Tone::Info,
        JobState::Completed => Tone::Good,
        JobState::Stopped => Tone::Bad,
        JobState::Cancelled => Tone::Plain,
    };
    view! { <Badge tone>{format::words(state.as_str())}</Badge> }
}

#[component]
pub fn JobProgress<'a>(job: &'a Job) -> impl IntoView + use<> {
    view! { <progress max=job.total.max(1) value=job.done aria-label="Progress"></progress> }
}

#[component]
pub fn JobTable<'a>(jobs: &'a [Job]) -> AnyView {
    view! {
        <Table rows=jobs let:job>
            <Row id=format!("j{}", job.job_id)>
                <Cell column="Job">
                    <Stacked>
                        <a href=links::job(&job.job_id)>{format::job_title(job.action, job.total)}</a>
                        <Beneath slot>{format::shorten(&job.reason, 100)}</Beneath>
                    </Stacked>
                </Cell>
                <Cell column="State"><JobBadge state=job.state/></Cell>
                <Cell column="Progress" wide_only=true><JobProgress job/></Cell>
                <Cell column="By" wide_only=true><Muted>{job.started_by.clone()}</Muted></Cell>
                <Cell column="Started" right=true wide_only=true><Ago at=job.created_at/></Cell>
            </Row>
        </Table>
    }
    .into_any()
}
