use leptos::prelude::*;
use weir_model::{Activity, Overview, Range};

use crate::components::*;
use crate::{Context, Page, format};

pub fn page(context: &Context, overview: &Overview, activity: &[Activity], range: Range) -> Page {
    let counts = overview.counts;
    let verdict = match counts.failures() {
        0 => views!["Nothing has failed."],
        failures => views![format!("{} failed. ", format::count(failures, "message")), link("/failures", "See why")],
    };
    let unrouted = (counts.unrouted > 0).then(|| {
        let events = link(messages_link(("", ""), "unrouted"), format::count(counts.unrouted, "event"));
        notice("warn", ("No endpoint subscribes to ", events, " yet."))
    });
    let activity = charts(activity, range);
    Page::new("Overview")
        .live("summary", (heading("Overview", verdict, vec![]), count_stats(&counts, ("", "")), unrouted))
        .live("activity", view! { <Panel title="Activity" aside=range_tabs("/", range)>{activity}</Panel> })
        .live("endpoints", panel("Endpoints", endpoint_table(context, &overview.endpoints)))
}
