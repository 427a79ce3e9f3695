use leptos::prelude::*;
use weir_model::{Action, Alert, Timestamp};

use crate::components::*;
use crate::context::{may, now, viewer_passes};
use crate::forms::form;
use crate::{format, links};

/// A storm's further alerts are only counted.
const MOST_SHOWN: usize = 100;

form! {
    pub struct SilenceForm {
        #[field(name = "seconds", label = "Silence for")]
        pub seconds: i64,
        #[field(name = "seenUntil")]
        pub seen_until: Option<i64>,
    }
}

#[component]
pub fn AlertsPage<'a>(open: &'a [Alert], resolved: &'a [Alert], has_channel: bool) -> AnyView {
    let mut shown = Vec::from_iter(open);
    shown.sort_by_key(|alert| !alert.is_unanswered(now()));
    shown.truncate(MOST_SHOWN);
    let unshown = (open.len() - shown.len()) as i64;
    view! {
        <Page title="Alerts">
            <Heading title="Alerts">
                "Each resolves by itself when its trouble ends. Acknowledge one to say that you are on it."
                <Aside slot>{may(Action::ManageSettings).then(|| view! { <LinkButton href="/admin/alerts">"Rules and channels"</LinkButton> })}</Aside>
            </Heading>
            <Live id="open">
                {(!has_channel).then(|| view! {
                    <Notice tone=Tone::Info>
                        "Alerts are only shown here, and nobody is told. "
                        {match may(Action::ManageSettings) {
                            true => view! { <a href=links::href("/admin/alerts")>"Add a channel"</a>"." }.into_any(),
                            false => "An Owner can add a channel.".into_any(),
                        }}
                    </Notice>
                })}
                <Panel title="Open">
                    <Table rows=&shown flowing=true let:alert>
                        <Row id=format!("a{}", alert.id)>
                            <Cell column="Alert"><About alert/></Cell>
                            <Cell column="State"><State alert/></Cell>
                            <Cell column="Opened"><Ago at=alert.opened_at/></Cell>
                            <Cell column="Actions" right=true><Answers alert/></Cell>
                        </Row>
                        <Empty slot title="No open alerts">"Nothing that a rule watches for is wrong."</Empty>
                    </Table>
                    {(unshown > 0).then(|| view! { <footer><Muted>{format!("And {} more.", format::number(unshown))}</Muted></footer> })}
                </Panel>
            </Live>
            <Live id="resolved">{(!resolved.is_empty()).then(|| view! { <Resolved alerts=resolved/> })}</Live>
        </Page>
    }
    .into_any()
}

#[component]
fn Resolved<'a>(alerts: &'a [Alert]) -> AnyView {
    view! {
        <Panel title="Recently resolved">
            <Table rows=alerts let:alert>
                <Row id=format!("a{}", alert.id)>
                    <Cell column="Alert"><About alert/></Cell>
                    <Cell column="Open for" wide_only=true>
                        {format::rough_duration(alert.resolved_at.unwrap_or_default().seconds_since(alert.opened_at))}
                    </Cell>
                    <Cell column="Resolved" right=true><Ago at=alert.resolved_at/></Cell>
                </Row>
            </Table>
        </Panel>
    }
    .into_any()
}

#[component]
fn About<'a>(alert: &'a Alert) -> AnyView {
    view! {
        <Stacked>
            <a class="cause" href=links::href(&alert.link)>{alert.title()}</a>
            {alert.cause.as_ref().map(|cause| view! { <code>{format::shorten(cause, 160)}</code> })}
            <Beneath slot>{alert.detail.clone()}</Beneath>
        </Stacked>
    }
    .into_any()
}

#[component]
fn State<'a>(alert: &'a Alert) -> AnyView {
    let silence = alert.silenced_until.filter(|_| alert.is_silenced(now()));
    view! {
        <Stacked>
            <span class="badges">
                {alert.is_unanswered(now()).then(|| view! { <Badge tone=Tone::Bad>"Open"</Badge> })}
                {alert.acknowledged_by.is_some().then(|| view! { <Badge tone=Tone::Info>"Acknowledged"</Badge> })}
                {silence.map(|_| view! { <Badge tone=Tone::Plain>"Silenced"</Badge> })}
                {alert.is_flapping.then(|| view! { <Badge tone=Tone::Warn>"Flapping"</Badge> })}
            </span>
            <Beneath slot>
                {alert.acknowledged_by.as_ref().map(|name| format!("by {name} "))}
                {silence.map(|at| view! { "until "<Moment at/> })}
            </Beneath>
        </Stacked>
    }
    .into_any()
}

#[component]
fn Answers<'a>(alert: &'a Alert) -> Option<AnyView> {
    let action = |name| format!("/alerts/{}/{name}", links::escape(&alert.id));
    let mut spans = vec![
        Choice::new(Timestamp::HOUR, "1 hour"),
        Choice::new(8 * Timestamp::HOUR, "8 hours"),
        Choice::new(Timestamp::DAY, "1 day"),
        Choice::new(7 * Timestamp::DAY, "1 week"),
    ];
    spans.extend(alert.is_silenced(now()).then(|| Choice::new(0, "No longer")));
    let answers = view! {
        <Actions>
            {alert.acknowledged_by.is_none().then(|| view! { <PostButton action=action("acknowledge") small=true>"Acknowledge"</PostButton> })}
            <Form action=action("silence") layout=Layout::InCell>
                <Hidden field=SilenceForm::seen_until() value=alert.silenced_until.unwrap_or_default().0.to_string()/>
                <Select field=SilenceForm::seconds() choices=spans/>
                <Button small=true>"Silence"</Button>
            </Form>
        </Actions>
    };
    viewer_passes(|reach| alert.allows(Action::Acknowledge, reach)).then(|| answers.into_any())
}
