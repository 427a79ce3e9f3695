//! Contains the Security page, which shows refused requests, failed sign-ins, network rules, limits and security
//! settings.

mod addresses;
mod limits;

use leptos::prelude::*;
use weir_model::{CertificateReport, SecurityReport, User};

pub use self::addresses::AddressRuleForm;
use self::addresses::{AddressRules, BadKeys, FailedSignIns, NewAddressRule, Throttled};
pub use self::limits::LimitForm;
use self::limits::{Limiters, LowerLimit};
use crate::components::*;
use crate::forms::form;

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
    let rules = &report.address_rules;
    let refused: u64 = limits.policies.iter().flat_map(|policy| &policy.refused_by_minute).sum();
    view! {
        <Page title="Security">
            <Heading title="Security">"Who is being refused, and what you can do about it. The counts are this replica's, since it started."</Heading>
            <Live id="summary">
                {limits.warnings.iter().map(|warning| view! { <Notice tone=Tone::Warn>{&**warning}</Notice> }).collect_view()}
                <Stats>
                    <Stat label="Refused in the last hour" value=refused as i64 tone=Tone::Warn/>
                    <Stat label="Locked accounts" value=report.locked_accounts.len() as i64 tone=Tone::Bad/>
                    <Stat label="Live pages" value=limits.circuits.active as i64/>
                    <Stat label="Live pages waiting to reconnect" value=limits.circuits.retained as i64/>
                    <Stat label="Event streams" value=limits.circuits.hub_streams as i64/>
                </Stats>
            </Live>
            <Live id="certificate">{report.certificate.as_ref().map(|report| view! { <Certificate report/> })}</Live>
            <Live id="throttled"><Panel title="Who is being throttled"><Throttled policies=&limits.policies rules/></Panel></Live>
            <Live id="sign-ins">
                <Columns>
                    <Panel title="Failed sign-ins in the last day"><FailedSignIns addresses=&report.failing_addresses rules/></Panel>
                    <Panel title="Locked accounts"><LockedAccounts users=&report.locked_accounts/></Panel>
                </Columns>
            </Live>
            <Live id="bad-keys">
                <Panel title="Addresses that send bad keys"><BadKeys addresses=&report.bad_key_addresses rules/></Panel>
            </Live>
            <Panel title="Blocked and trusted networks">
                <Live id="address-rules"><AddressRules rules/></Live>
                <footer><NewAddressRule/></footer>
            </Panel>
            <Panel title="Limits">
                <Live id="limiters"><Limiters policies=&limits.policies/></Live>
                <footer><LowerLimit policies=&limits.policies/></footer>
            </Panel>
            <Live id="second-factor">
                <Columns>
                    <Panel title="Second factor"><Padded><SecondFactorRequirement is_required=report.require_second_factor/></Padded></Panel>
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
fn LockedAccounts<'a>(users: &'a [User]) -> AnyView {
    view! {
        <Table rows=users let:user>
            <Row id=format!("u{}", user.id)>
                <Cell column="Account">{user.email.clone()}</Cell>
                <Cell column="Unlocks"><Ago at=user.locked_until/></Cell>
                <Cell column="Actions" right=true>
                    <PostButton action=format!("/admin/security/locked/{}/unlock", user.id) small=true>"Unlock"</PostButton>
                </Cell>
            </Row>
            <Empty slot title="None">"No account is locked."</Empty>
        </Table>
    }
    .into_any()
}

#[component]
fn SecondFactorRequirement(is_required: bool) -> impl IntoView {
    let state = match is_required {
        true => "Everyone who signs in with a password must have a second factor.",
        false => "A second factor is optional. Rate limits only slow a patient attacker; a second factor stops one.",
    };
    view! {
        <p>{state}</p>
        <Form action="/admin/security/second-factor" layout=Layout::Plain>
            {is_required.then(|| view! { <Button>"Make it optional"</Button> })}
            {(!is_required).then(|| view! {
                <Hidden field=RequireFactorForm::required() value="true"/>
                <Confirm label="Require it of everyone">
                    <p>"Everyone who signs in with a password and has no second factor, you included, must add one before they can open any other page."</p>
                </Confirm>
            })}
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
