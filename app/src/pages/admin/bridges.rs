use leptos::prelude::*;
use weir_model::{Bridge, BridgeKind, BridgeState};

use crate::components::*;
use crate::format;

#[component]
pub fn BridgesPage<'a>(bridges: &'a [Bridge]) -> AnyView {
    view! {
        <Page title="Bridges">
            <Heading title="Bridges">"Each takes the dead letters of a broker's queue, and sends resubmits back to where they failed."</Heading>
            <Live id="bridges">
                {bridges.is_empty().then(|| view! {
                    <Notice tone=Tone::Info>"None is set. Give Bridges:<name>:Kind, Url and Queue in the settings, and restart Weir."</Notice>
                })}
                {bridges.iter().map(|bridge| view! { <BridgePanel bridge/> }).collect_view()}
            </Live>
        </Page>
    }
    .into_any()
}

#[component]
fn BridgePanel<'a>(bridge: &'a Bridge) -> AnyView {
    let status = &bridge.status;
    let tone = match status.state {
        BridgeState::Connecting => Tone::Info,
        BridgeState::Connected => Tone::Good,
        BridgeState::Failing => Tone::Bad,
    };
    let broker = if bridge.kind == BridgeKind::Sqs { "SQS" } else { "RabbitMQ" };
    view! {
        <Panel title=&bridge.name>
            <Aside slot><Badge tone>{format::words(status.state.as_str())}</Badge></Aside>
            <Facts>
                <Fact name="Queue"><code>{bridge.queue.clone()}</code>{format!(", of {broker} at {}", bridge.host)}</Fact>
                <Fact name="Taken">{format::number(status.taken)}{status.last_taken_at.map(|at| view! { ", the last "<Ago at/> })}</Fact>
                <Fact name="Sent back">
                    {format!("{}. Jobs wait {} for a return.", format::number(status.sent_back), format::exact_duration(bridge.quiet_seconds))}
                </Fact>
                <Fact name="Endpoints">
                    {bridge.endpoints.is_empty().then(|| view! { <Muted>"None yet"</Muted> })}
                    <Actions>{bridge.endpoints.iter().map(|id| view! { <EndpointLink id/> }).collect_view()}</Actions>
                </Fact>
                <Fact name="Last error">
                    <Ago at=status.last_error_at otherwise="None"/>{status.last_error.as_ref().map(|error| format!(": {error}"))}
                </Fact>
            </Facts>
            {(status.left_count > 0).then(|| view! {
                <Padded>
                    <Notice tone=Tone::Warn>
                        {format!("Left with the broker: {}. To handle them there, stop Weir, or remove this bridge.", format::count(status.left_count, "letter"))}
                        <ul>{status.left_reasons.iter().map(|reason| view! { <li>{reason.clone()}</li> }).collect_view()}</ul>
                    </Notice>
                </Padded>
            })}
        </Panel>
    }
    .into_any()
}
