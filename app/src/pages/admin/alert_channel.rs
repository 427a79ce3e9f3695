//! Contains the admin page for one alert channel (a webhook, chat, PagerDuty or email destination) and its recent
//! deliveries.

use leptos::prelude::*;
use weir_model::{AlertChannel, ChannelId, ChannelKind, DeliveryState, format, links};

use crate::components::*;
use crate::context::with_base_path;
use crate::forms::form;

const KEPT_IF_EMPTY: &str = "It is never shown. Left empty, it stays as it is.";
pub(super) const HEADERS_HINT: &str =
    "One on each line, such as Authorization: Bearer TOKEN. Saved values are never shown.";

form! {
    pub struct ChannelForm {
        #[field(name = "name", alias = "id", label = "Name")]
        pub id: ChannelId,
        #[field(name = "kind", label = "Kind")]
        pub kind: ChannelKind,
        #[field(name = "url", label = "URL")]
        pub url: Option<String>,
        #[field(name = "secret", label = "Signing secret")]
        pub secret: Option<String>,
        #[field(name = "routingKey", label = "Routing key")]
        pub routing_key: Option<String>,
        #[field(name = "headers", label = "Extra headers")]
        pub headers: String,
        #[field(name = "removeHeaders", label = "Remove the extra headers")]
        pub removes_headers: bool,
        #[field(name = "to", label = "Addresses")]
        pub to: Option<String>,
        #[field(name = "seenTo")]
        pub seen_recipients: Vec<String>,
    }
}

#[component]
pub fn ChannelPage<'a>(channel: &'a AlertChannel, new_secret: Option<&'a str>) -> AnyView {
    let here = &links::alert_channel(&channel.id);
    let title = &format!("Channel {}", channel.id);
    let on_deletion = match channel.kind {
        ChannelKind::PagerDuty => "Its open incidents are resolved, and nothing more is sent to it.",
        _ => "Nothing more is sent to it.",
    };
    view! {
        <Page title>
            <Heading title>
                <a href=with_base_path("/admin/alerts")>"Rules and channels"</a>" · "{destination(channel)}
                <Aside slot>
                    <PostButton action=format!("{here}/test") emphasis=Emphasis::Primary>"Send a test"</PostButton>
                    <ConfirmedButton action=format!("{here}/delete") label="Delete">{on_deletion}</ConfirmedButton>
                </Aside>
            </Heading>
            {new_secret.map(|secret| view! {
                <Notice tone=Tone::Good>"Calls are signed with this secret. It is not shown again."<Copyable text=secret/></Notice>
            })}
            <Live id="deliveries">
                {channel.gone_at.map(|at| view! {
                    <Notice tone=Tone::Bad>"It answered 410 Gone "<Ago at/>", so nothing is sent to it until you save it again."</Notice>
                })}
                {(channel.refused > 0).then(|| view! {
                    <Notice tone=Tone::Warn>
                        {format!("It has refused {}. Weir sends what is refused again once you save the channel, or a test is delivered.",
                            format::count(channel.refused, "notification"))}
                    </Notice>
                })}
                <Panel title="Recent deliveries">
                    <Table rows=&channel.deliveries flowing=true let:delivery>
                        <Row id=delivery.id.to_string()>
                            <Cell column="Notification">
                                <Stacked>{delivery.subject.clone()}<Beneath slot>{delivery.error.clone()}</Beneath></Stacked>
                            </Cell>
                            <Cell column="State"><DeliveryBadge state=delivery.state/></Cell>
                            <Cell column="Attempts" right=true wide_only=true>{delivery.attempts}</Cell>
                            <Cell column="Last tried" right=true><Ago at=delivery.tried_at/></Cell>
                        </Row>
                        <Empty slot title="Nothing yet">"Send a test to see that it arrives."</Empty>
                    </Table>
                </Panel>
            </Live>
            <Panel title="Change"><Padded><EditChannel channel/></Padded></Panel>
        </Page>
    }
    .into_any()
}

#[component]
fn EditChannel<'a>(channel: &'a AlertChannel) -> AnyView {
    let recipients = &channel.to.join(", ");
    view! {
        <Form action=links::alert_channel(&channel.id)>
            <Hidden field=ChannelForm::kind() value=channel.kind.as_str()/>
            <Hidden field=ChannelForm::seen_recipients() value=recipients/>
            {match channel.kind {
                ChannelKind::Email => view! { <Input field=ChannelForm::to() value=recipients required=true/> }.into_any(),
                ChannelKind::PagerDuty => view! {
                    <Input field=ChannelForm::routing_key() hint=KEPT_IF_EMPTY/>
                    <Input field=ChannelForm::url()
                        hint="Left empty, it stays as it is. Use https://events.eu.pagerduty.com for PagerDuty's EU region."/>
                }.into_any(),
                _ => view! { <Input field=ChannelForm::url() hint=KEPT_IF_EMPTY/> }.into_any(),
            }}
            {(channel.kind == ChannelKind::Webhook).then(|| view! {
                <Input field=ChannelForm::secret() placeholder="whsec_" hint=KEPT_IF_EMPTY/>
                <Textarea field=ChannelForm::headers() value="" rows=3 is_secret=true hint=HEADERS_HINT/>
            })}
            {(!channel.header_names.is_empty()).then(|| view! {
                <Muted>{format!("It sends {}. Headers that you enter replace them all. If you enter none, they stay.", channel.header_names.join(", "))}</Muted>
                <Checkbox field=ChannelForm::removes_headers() checked=false/>
            })}
            <Button>"Save"</Button>
        </Form>
    }
    .into_any()
}

#[component]
pub(super) fn DeliveryBadge(state: DeliveryState) -> impl IntoView {
    let tone = match state {
        DeliveryState::Sending => Tone::Info,
        DeliveryState::Retrying => Tone::Warn,
        DeliveryState::Delivered => Tone::Good,
        DeliveryState::Failed => Tone::Bad,
    };
    view! { <Badge tone>{format::words(state.as_str())}</Badge> }
}

/// Describes where a channel delivers, such as "Slack, to hooks.slack.com".
pub(super) fn destination(channel: &AlertChannel) -> String {
    let place = channel.host.clone().unwrap_or(format::shorten(&channel.to.join(", "), 100));
    match channel.kind {
        ChannelKind::PagerDuty if place.is_empty() => "PagerDuty, with no routing key yet".into(),
        kind if place.is_empty() => format!("{}, with no URL yet", kind.label()),
        kind => format!("{}, to {place}", kind.label()),
    }
}
