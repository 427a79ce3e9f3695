use std::cmp::Reverse;

use leptos::prelude::*;
use weir_model::{CertificateReport, FailingAddress, LimiterReport, SecurityReport, ThrottledCaller, User};

use crate::components::*;
use crate::format;
use crate::forms::form;

const THROTTLED_SHOWN: usize = 20;

form! {
    pub struct RequireFactorForm {
        #[field(name = "required")]
        pub required: bool,
    }
}

form! {
    pub struct ErrorMaskingForm {
        #[field(name = "enabled")]
        pub is_on: bool,
    }
}

#[component]
pub fn SecurityPage<'a>(report: &'a SecurityReport) -> AnyView {
    let limits = &report.limits;
    let refused: u64 = limits.policies.iter().flat_map(|policy| &policy.refused_by_minute).sum();
    view! {
        <Page title="Security">
            <Heading title="Security">"Limiters and circuits are this replica's, counted since it started."</Heading>
            <Live id="summary">
                {limits.warnings.iter().map(|warning| view! { <Notice tone=Tone::Warn>{&**warning}</Notice> }).collect_view()}
                <Stats>
                    <Stat label="Refused in the last hour" value=refused as i64 tone=Tone::Warn/>
                    <Stat label="Locked accounts" value=report.locked_accounts.len() as i64 tone=Tone::Bad/>
                    <Stat label="Active circuits" value=limits.circuits.active as i64/>
                    <Stat label="Retained circuits" value=limits.circuits.retained as i64/>
                    <Stat label="Hub streams" value=limits.circuits.hub_streams as i64/>
                </Stats>
            </Live>
            <Live id="certificate">{report.certificate.as_ref().map(|report| view! { <Certificate report/> })}</Live>
            <Live id="limiters"><Panel title="Limiters"><Limiters policies=&limits.policies/></Panel></Live>
            <Live id="throttled"><Panel title="Who is being throttled"><Throttled policies=&limits.policies/></Panel></Live>
            <Live id="sign-ins">
                <Columns>
                    <Panel title="Failed sign-ins in the last day"><Sprays addresses=&report.failing_addresses/></Panel>
                    <Panel title="Locked accounts"><Locked users=&report.locked_accounts/></Panel>
                </Columns>
            </Live>
            <Live id="second-factor">
                <Columns>
                    <Panel title="Second factor"><Padded><Requirement is_required=report.require_second_factor/></Padded></Panel>
                    <Panel title="Sign-ins">
                        <Padded>
                            <p>"If a cookie may have been stolen, make everyone else sign in again."</p>
                            <ConfirmedButton action="/admin/security/sign-ins/end" label="Sign everyone out">
                                "Keys and tokens go on working."
                            </ConfirmedButton>
                        </Padded>
                    </Panel>
                </Columns>
                <Panel title="Errors"><Padded><ErrorMasking is_on=report.masks_all_errors/></Padded></Panel>
            </Live>
        </Page>
    }
    .into_any()
}

#[component]
fn Certificate<'a>(report: &'a CertificateReport) -> AnyView {
    view! {
        {report.problem.clone().map(|problem| view! { <Notice tone=Tone::Bad>{problem}</Notice> })}
        <Panel title="Certificate">
            <Facts>
                <Fact name="Issued by">
                    {if report.is_self_signed { "Itself, so browsers warn of it".into() } else { report.issuer.clone() }}
                </Fact>
                <Fact name="Expires"><Ago at=report.expires_at/></Fact>
            </Facts>
        </Panel>
    }
    .into_any()
}

#[component]
fn Limiters<'a>(policies: &'a [LimiterReport]) -> AnyView {
    view! {
        <Table rows=policies let:policy>
            <Row id=format!("l-{}", policy.name.replace(' ', "-"))>
                <Cell column="Limiter"><code>{policy.name.clone()}</code></Cell>
                <Cell column="Setting">
                    {match policy.enabled {
                        true => setting(policy).into_any(),
                        false => view! { <Badge tone=Tone::Warn>"Off"</Badge> }.into_any(),
                    }}
                </Cell>
                <Cell column="In use" wide_only=true><Muted>{in_use(policy)}</Muted></Cell>
                <Cell column="Admitted" right=true wide_only=true>{format::number(policy.admitted as i64)}</Cell>
                <Cell column="Refused" right=true>{format::number(policy.refused as i64)}</Cell>
                <Cell column="Last hour" wide_only=true>
                    <Sparkline values=policy.refused_by_minute.iter().map(|count| *count as i64).collect() span="the last hour"/>
                </Cell>
            </Row>
        </Table>
    }
    .into_any()
}

fn setting(policy: &LimiterReport) -> String {
    let Some(limit) = policy.permit_limit else { return "When CPU is short".into() };
    if let Some(seconds) = policy.window_seconds {
        let smooth = if policy.algorithm.as_deref() == Some("Smooth") { ", smooth" } else { "" };
        return format!("{limit} in {seconds} s{smooth}");
    }
    match policy.queue_limit {
        Some(queue @ 1..) => format!("{limit} at once, {queue} queued"),
        _ => format!("{limit} at once"),
    }
}

fn in_use(policy: &LimiterReport) -> Option<String> {
    let Some(running) = policy.running else {
        return policy.partitions.map(|callers| format::count(callers as i64, "caller"));
    };
    Some(match policy.queued {
        Some(queued @ 1..) => format!("{running}, and {queued} queued"),
        _ => running.to_string(),
    })
}

#[component]
fn Throttled<'a>(policies: &'a [LimiterReport]) -> AnyView {
    struct Refused<'a> {
        limiter: &'a str,
        caller: &'a ThrottledCaller,
    }
    let of_policy =
        |policy: &'a LimiterReport| policy.throttled.iter().map(|caller| Refused { limiter: &policy.name, caller });
    let mut latest = Vec::from_iter(policies.iter().flat_map(of_policy));
    latest.sort_by_key(|refused| Reverse(refused.caller.last_at));
    latest.truncate(THROTTLED_SHOWN);
    view! {
        <Table rows=&latest let:refused>
            <Row id=format!("c-{}-{}", refused.limiter, refused.caller.partition).replace(' ', "-")>
                <Cell column="Caller">{refused.caller.partition.clone()}</Cell>
                <Cell column="Limiter"><code>{refused.limiter}</code></Cell>
                <Cell column="Refused" right=true>{format::number(refused.caller.refused as i64)}</Cell>
                <Cell column="Last" right=true wide_only=true><Ago at=refused.caller.last_at/></Cell>
            </Row>
            <Empty slot title="Nobody">"No request has been refused."</Empty>
        </Table>
    }
    .into_any()
}

#[component]
fn Sprays<'a>(addresses: &'a [FailingAddress]) -> AnyView {
    view! {
        <Table rows=addresses let:failing>
            <Row id=format!("f-{}", failing.address)>
                <Cell column="Address"><code>{failing.address.clone()}</code></Cell>
                <Cell column="Accounts" right=true>{failing.accounts}</Cell>
                <Cell column="Attempts" right=true>{failing.attempts}</Cell>
                <Cell column="Last" right=true wide_only=true><Ago at=failing.last_at/></Cell>
            </Row>
            <Empty slot title="None">
                "An address that tries many different accounts would show here, even if it stayed under the limit."
            </Empty>
        </Table>
    }
    .into_any()
}

#[component]
fn Locked<'a>(users: &'a [User]) -> AnyView {
    view! {
        <Table rows=users let:user>
            <Row id=format!("u{}", user.id)>
                <Cell column="Account">{user.email.clone()}</Cell>
                <Cell column="Opens"><Ago at=user.locked_until/></Cell>
                <Cell column="Actions" right=true>
                    <PostButton action=format!("/admin/users/{}/unlock", user.id) small=true>"Unlock"</PostButton>
                </Cell>
            </Row>
            <Empty slot title="None">"No account is locked."</Empty>
        </Table>
    }
    .into_any()
}

#[component]
fn Requirement(is_required: bool) -> impl IntoView {
    let state = match is_required {
        true => "Everyone who signs in with a password must have a second factor.",
        false => "A second factor is optional. Rate limits only slow a patient attacker; a second factor stops one.",
    };
    view! {
        <p>{state}</p>
        <Form action="/admin/security/second-factor" layout=Layout::Plain>
            <Button nostrip:sets=(!is_required).then(RequireFactorForm::required)>
                {if is_required { "Make it optional" } else { "Require it of everyone" }}
            </Button>
        </Form>
    }
}

#[component]
fn ErrorMasking(is_on: bool) -> impl IntoView {
    let types = if is_on { "every event type" } else { "event types that have sensitive fields" };
    view! {
        <p>{format!("Card numbers and emails are masked in the errors of {types}.")}</p>
        <Form action="/admin/security/error-masking" layout=Layout::Plain>
            <Button nostrip:sets=(!is_on).then(ErrorMaskingForm::is_on)>
                {if is_on { "Only where there are sensitive fields" } else { "Mask them in all errors" }}
            </Button>
        </Form>
    }
}
