use leptos::prelude::*;
use weir_model::{Activity, Overview, Range, Status};

use crate::components::*;
use crate::format;

#[component]
pub fn OverviewPage<'a>(overview: &'a Overview, activity: &'a [Activity], range: Range) -> AnyView {
    let counts = overview.counts;
    view! {
        <Page title="Overview">
            <Live id="summary">
                <Heading title="Overview"><Verdict failures=counts.failures()/></Heading>
                <CountStats counts scope=Scope::All/>
                {(counts.unrouted > 0).then(|| view! { <UnroutedNotice count=counts.unrouted/> })}
            </Live>
            <Live id="activity"><ActivityPanel points=activity range page="/"/></Live>
            <Live id="endpoints">
                <Panel title="Endpoints"><EndpointTable endpoints=&overview.endpoints/></Panel>
            </Live>
        </Page>
    }
    .into_any()
}

#[component]
fn Verdict(failures: i64) -> impl IntoView {
    match failures {
        0 => "Nothing has failed.".into_any(),
        _ => view! { {format!("{} failed. ", format::count(failures, "message"))}<a href="/failures">"See why"</a> }
            .into_any(),
    }
}

#[component]
fn UnroutedNotice(count: i64) -> impl IntoView {
    view! {
        <Notice tone=Tone::Warn>
            "No endpoint subscribes to "
            <a href=Scope::All.list(&[Status::Unrouted])>{format::count(count, "event")}</a>
            " yet."
        </Notice>
    }
}
