//! Charts, drawn as SVG.

use leptos::prelude::*;
use weir_model::{Activity, Range};

use super::moment;
use crate::{format, links};

/// One path for all the bars, which keeps a live update small.
fn bars(values: &[i64], class: String, label: String) -> AnyView {
    let highest = values.iter().copied().max().unwrap_or(0).max(1);
    let bar = |(index, value): (usize, &i64)| {
        (*value > 0).then(|| format!("M{} 100v-{}h7V100z", index * 10 + 1, (value * 100 / highest).max(3)))
    };
    let path: String = values.iter().enumerate().filter_map(bar).collect();
    view! {
        <svg class=class viewBox=format!("0 0 {} 100", values.len() * 10) preserveAspectRatio="none" role="img" aria-label=label>
            <path d=path/>
        </svg>
    }
    .into_any()
}

pub fn sparkline(values: &[i64], span: &str) -> AnyView {
    bars(values, "spark bad".into(), format!("{} in {span}", format::number(values.iter().sum())))
}

pub fn charts(points: &[Activity], range: Range) -> AnyView {
    let chart =
        |title: &'static str, tone: &str, total: String, value: fn(&Activity) -> i64, unit: fn(i64) -> String| {
            let values: Vec<i64> = points.iter().map(value).collect();
            let peak = format!("peak {}", unit(values.iter().copied().max().unwrap_or(0)));
            let drawing =
                bars(&values, format!("bars {tone}"), format!("{title} over the last {range}: {total}, {peak}"));
            view! {
                <figure class="chart">
                    <figcaption><span>{title}</span><b>{total}</b><small>{peak}</small></figcaption>
                    {drawing}
                    <div class="axis">{points.first().map(|first| moment(first.at))}<span>"now"</span></div>
                </figure>
            }
            .into_any()
        };
    let sum = |value: fn(&Activity) -> i64| points.iter().map(value).sum::<i64>();
    let (completed, failed) = (sum(|point| point.completed), sum(|point| point.failed));
    let mean_latency = format::duration(sum(|point| point.latency_ms) / completed.max(1));
    view! {
        <div class="charts">
            {chart("Completed", "info", format::number(completed), |point| point.completed, format::number)}
            {chart("Failed attempts", "bad", format::number(failed), |point| point.failed, format::number)}
            {chart("Mean time to complete", "plain", mean_latency, |point| point.latency_ms / point.completed.max(1), format::duration)}
        </div>
    }
    .into_any()
}

pub fn range_tabs(path: &str, current: Range) -> AnyView {
    let tab = |range: &Range| {
        let href = links::with_query(path, &[("range", range.as_str())]);
        view! { <a href=href aria-current=(*range == current).then_some("true")>{format::words(range.as_str())}</a> }
    };
    view! { <nav class="tabs" aria-label="Time range">{Range::ALL.iter().map(tab).collect_view()}</nav> }.into_any()
}
