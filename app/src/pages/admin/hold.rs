//! Contains the page on which an Owner reviews a restored installation, and resumes the work that is on hold.

use leptos::prelude::*;
use weir_model::{Credential, HeldWork, RestoreHold, User, format, links};

use crate::components::*;
use crate::context::with_base_path;
use crate::forms::form;

/// The lists of agents and users have the rest.
const MAX_CREDENTIALS_SHOWN: usize = 200;

form! {
    pub struct ResumeForm {
        #[field(name = "work")]
        pub work: Vec<HeldWork>,
    }
}

/// The keys and tokens that work in the restored installation, with the users whom the tokens belong to.
pub struct CredentialsToReview {
    pub credentials: Vec<Credential>,
    pub users: Vec<User>,
}

#[component]
pub fn HoldPage<'a>(hold: &'a RestoreHold, review: &'a CredentialsToReview) -> AnyView {
    let Some(restored_at) = hold.restored_at else {
        return view! {
            <Page title="After a restore">
                <Heading title="After a restore">
                    "Nothing is on hold. An installation starts on hold after "<code>"weir restore"</code>" or "<code>"weir hold"</code>"."
                </Heading>
            </Page>
        }
        .into_any();
    };
    view! {
        <Page title="After a restore">
            <Heading title="After a restore">
                "Weir was restored from a backup "<Ago at=restored_at/>", and everyone was signed out. "
                {hold.data_as_of.map(|at| view! { "The backup's newest record is from "<AbsoluteTime at/>"." })}
            </Heading>
            {match hold.on_hold.is_empty() {
                true => view! { <Notice tone=Tone::Good>"Everything has been resumed."</Notice> },
                false => view! {
                    <Notice tone=Tone::Warn>
                        "Agents can publish and work as usual, but the work below is on hold. If this is a drill, or the original installation is still running, leave it on hold."
                    </Notice>
                },
            }}
            <Panel title="What may have changed since the backup"><Padded><Differences/></Padded></Panel>
            {(!hold.on_hold.is_empty()).then(|| view! { <Held held=&hold.on_hold/> })}
            <Panel title="Keys and tokens to review"><Credentials review/></Panel>
        </Page>
    }
    .into_any()
}

#[component]
fn Differences() -> AnyView {
    view! {
        <ul>
            <li><b>"Messages that a bridge imported since the backup are gone."</b>" Importing removed them from their broker. Only the database that was replaced still has them."</li>
            <li><b>"Events that were published since are missing."</b>" Their publishers have to send them again."</li>
            <li><b>"Messages that were completed, resubmitted or skipped since are back"</b>", and may be delivered a second time."</li>
            <li><p>
                <b>"Access is as it was."</b>" Keys and tokens that were revoked since work again, and so do old passwords. Check the "
                <a href=with_base_path("/admin/users")>"users and their roles"</a>", and the "
                <a href=with_base_path("/admin/security")>"blocked networks"</a>". Keys, tokens and users that were added since are missing."
            </p></li>
            <li><b>"Customers who were erased since are back."</b>" Erase them again. An erasure is a job, so it waits until jobs are resumed."</li>
            <li><b>"Settings are as they were,"</b>" including masks, event types, subscriptions, pauses and alert channels."</li>
        </ul>
    }
    .into_any()
}

/// What resuming will do, and the page on which to check that first.
fn effect(work: HeldWork) -> (&'static str, &'static str) {
    match work {
        HeldWork::Bridges => {
            ("They take dead-lettered messages out of their brokers, and send resubmits back.", links::BRIDGES)
        }
        HeldWork::AlertChannels => {
            ("They are told of the alerts that are open, which may page somebody.", "/admin/alerts")
        }
        HeldWork::Jobs => (
            "Those that were running go on, even if they were cancelled since. Open Jobs to cancel them first.",
            "/jobs",
        ),
        HeldWork::AutoResubmits => {
            ("They start jobs for their failure groups, once jobs are resumed too.", links::AUTO_RESUBMITS)
        }
        HeldWork::Retention => {
            ("It deletes the resolved messages and audit records that have grown too old.", "/admin/storage")
        }
        HeldWork::Backups => {
            ("Each new backup deletes the oldest, which may be the one that you restored.", "/admin/storage")
        }
    }
}

#[component]
fn Held<'a>(held: &'a [HeldWork]) -> AnyView {
    let everything = held.iter().map(|work| work.as_str()).collect::<Vec<_>>().join(",");
    view! {
        <Panel title="On hold">
            <Table rows=held flowing=true let:work><HeldRow work=*work/></Table>
            <footer>
                <Form action=format!("{}/resume", links::RESTORE_HOLD) layout=Layout::Plain>
                    <Hidden field=ResumeForm::work() value=everything/>
                    <Button emphasis=Emphasis::Primary>"Resume everything"</Button>
                </Form>
            </footer>
        </Panel>
    }
    .into_any()
}

#[component]
fn HeldRow(work: HeldWork) -> AnyView {
    let (effect, page) = effect(work);
    view! {
        <Row id=format!("w-{work}")>
            <Cell column="Work"><a href=with_base_path(page)>{format::words(work.name())}</a></Cell>
            <Cell column="Once resumed">{effect}</Cell>
            <Cell column="Actions" right=true>
                <Form action=format!("{}/resume", links::RESTORE_HOLD) layout=Layout::Plain>
                    <Hidden field=ResumeForm::work() value=work.as_str()/>
                    <Button small=true>{format!("Resume {}", work.name())}</Button>
                </Form>
            </Cell>
        </Row>
    }
    .into_any()
}

#[component]
fn Credentials<'a>(review: &'a CredentialsToReview) -> AnyView {
    let shown = review.credentials.get(..MAX_CREDENTIALS_SHOWN).unwrap_or(&review.credentials);
    let more = (review.credentials.len() - shown.len()) as i64;
    view! {
        <Table rows=shown flowing=true let:credential>
            <CredentialRow credential users=&review.users/>
            <Empty slot title="None">"No key or token from before the restore works."</Empty>
        </Table>
        <footer>
            <Muted>
                "These were in the backup, and work now. Revoke any that you had revoked since. "
                {(more > 0).then(|| format!("{} more are listed under Agents and Users.", format::number(more)))}
            </Muted>
        </footer>
    }
    .into_any()
}

#[component]
fn CredentialRow<'a>(credential: &'a Credential, users: &'a [User]) -> AnyView {
    let user = users.iter().find(|user| Some(&user.id) == credential.user_id.as_ref());
    let holder = match &credential.endpoint_id {
        Some(endpoint) => format!("Key of the agent {endpoint}"),
        None => format!(
            "Token of {}, for {}",
            user.map_or("a user", |user| &user.email),
            credential.client.as_deref().unwrap_or_default()
        ),
    };
    let revoke = format!("{}/credentials/{}/revoke", links::RESTORE_HOLD, links::escape(&credential.id));
    view! {
        <Row id=format!("c-{}", credential.id)>
            <Cell column="Holder"><Stacked>{holder}<Beneath slot>{credential.id.to_string()}</Beneath></Stacked></Cell>
            <Cell column="Use">
                <Stacked><span>"Last used: "<Ago at=credential.last_used_at/></span><Beneath slot>"Created "<Ago at=credential.created_at/></Beneath></Stacked>
            </Cell>
            <Cell column="Actions" right=true><ConfirmedButton action=revoke label="Revoke">"It stops working at once."</ConfirmedButton></Cell>
        </Row>
    }
    .into_any()
}
