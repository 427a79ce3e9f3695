//! One open page's WebSocket.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use weir_edge::{Ending, Heartbeat, Slot, Socket, Upgrade};

use super::Live;
use super::snapshot::{Sent, Snapshot};
use super::views::Subject;
use crate::error::{Error, Result};
use crate::http::extract::{Query, header_text};
use crate::http::{Access, Arrival, PageLoader, Policy, Rule};
use crate::limits::Budget;
use crate::rights::{Authorized, Operator, Target, to};
use crate::text::{check_length, cut};

const NORMAL: u16 = 1000;
const GOING_AWAY: u16 = 1001;
const TRY_AGAIN_LATER: u16 = 1013;
const SIGN_IN_ENDED: u16 = 4401;
const PULSE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
pub struct Opening {
    page: String,
    resume: Option<String>,
    /// Asks for an update, even an empty one, every [`PULSE`]. A script cannot see pings, and so not a silent drop.
    #[serde(default)]
    pulse: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Frame<'a> {
    Hello { resume: &'a str, resumed: bool },
    Paused { reason: &'a str },
}

struct Close {
    code: u16,
    reason: &'static str,
}

pub async fn open(
    State(live): State<Arc<Live>>,
    Extension(loader): Extension<PageLoader>,
    by: Authorized<to::View>,
    arrival: Arrival,
    Query(Opening { page, resume, pulse }): Query<Opening>,
    request: Request,
) -> Result<Response> {
    let (mut request, _) = request.into_parts();
    if !arrival.is_same_origin(live.public_origin.as_deref(), &request.headers) {
        let origin = header_text(&request.headers, header::ORIGIN).map(|origin| cut(origin, 200));
        live.limits
            .note_foreign_circuit(origin, arrival.origin_as_forwarded(&request.headers).map(|own| cut(&own, 200)));
        let detail = "Only Weir's own pages may open a circuit. Behind a proxy, set Server:PublicUrl.";
        return Err(Error::forbidden("cross_site", detail));
    }
    check_length("page", &page, 4_096)?;
    let Some(&Rule { access: Access::Operator(action), liveness: Some(liveness), policy, .. }) =
        loader.rule(&page).await
    else {
        return Err(PageLoader::no_such_page());
    };
    let is_search = policy == Some(Policy::Window(Budget::Search)) && page.contains('?');
    let operator = by.operator().clone();
    live.rights.grant(&operator, action, Target::default()).await?;
    let upgrade = Upgrade::take(&mut request)
        .ok_or_else(|| Error::invalid("not_a_websocket", "Open this address as a WebSocket."))?;

    // Last, so that nothing that a cheaper check turns away ever holds a slot.
    let sign_in = operator.sign_in_id().unwrap_or_default();
    let slot = live.limits.circuits.open(&operator.partition, sign_in, resume.as_deref());
    Ok(upgrade.accept(Heartbeat::default(), move |socket| async move {
        match slot {
            // A browser cannot read the status of a failed upgrade, but it can read a close code.
            Err(ceiling) => socket.close(TRY_AGAIN_LATER, ceiling.0).await,
            Ok(slot) => {
                let snapshots = live.watch(&operator, Subject::Page { address: page, liveness, loader, is_search });
                run(&live, &operator, socket, slot, snapshots, pulse).await;
            }
        }
    }))
}

async fn run(
    live: &Live,
    operator: &Operator,
    mut socket: Socket,
    slot: Slot,
    snapshots: watch::Receiver<Option<Snapshot>>,
    has_pulse: bool,
) {
    let close = tokio::select! {
        biased;
        () = live.shutdown.cancelled() => Close { code: GOING_AWAY, reason: "Weir is stopping" },
        () = live.sign_ins.revoked(operator) => Close { code: SIGN_IN_ENDED, reason: "the sign-in has ended or changed" },
        Err(ending) = push(&mut socket, &slot, snapshots, has_pulse) => match ending {
            Ending::Dropped => return,
            Ending::Closed => Close { code: NORMAL, reason: "" },
            Ending::Abused(code) => Close { code, reason: "too much was sent" },
        },
    };
    slot.close();
    socket.close(close.code, close.reason).await;
}

async fn push(
    socket: &mut Socket,
    slot: &Slot,
    mut snapshots: watch::Receiver<Option<Snapshot>>,
    has_pulse: bool,
) -> Result<(), Ending> {
    send(socket, Frame::Hello { resume: &slot.token, resumed: slot.resumed }).await?;
    // A frame written just before a drop may never have arrived, so a resumed circuit starts whole too.
    let mut sent = Sent::default();
    let mut was_paused = false;
    loop {
        let is_pulse_due = tokio::select! {
            ending = socket.ended() => return Err(ending),
            Ok(()) = snapshots.changed() => false,
            () = tokio::time::sleep(PULSE), if has_pulse => true,
        };
        let Some(snapshot) = snapshots.borrow_and_update().clone() else { continue };
        match snapshot.as_ref().map(|regions| sent.news(regions)) {
            Ok(regions) if regions.is_empty() && !was_paused && !is_pulse_due => {}
            // Each region is JSON already, so that it is escaped once however many watch it.
            Ok(regions) => socket.send(&[r#"{"type":"update","regions":["#, &regions.join(","), "]}"].concat()).await?,
            Err(reason) => send(socket, Frame::Paused { reason }).await?,
        }
        was_paused = snapshot.is_err();
    }
}

async fn send(socket: &mut Socket, frame: Frame<'_>) -> Result<(), Ending> {
    socket.send(&serde_json::to_string(&frame).unwrap_or_default()).await
}
