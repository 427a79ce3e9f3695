//! One open page's WebSocket.

use std::pin::pin;

use axum::Extension;
use axum::extract::{Request, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use weir_edge::{Ending, Heartbeat, Slot, Socket, Upgrade};

use super::views::{Sent, Snapshot, Subject};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Operator;
use crate::pages::view::View;
use crate::text::check_length;
use crate::web::Arrival;
use crate::web::Web;
use crate::web::extract::Query;

const NORMAL: u16 = 1000;
const GOING_AWAY: u16 = 1001;
const TRY_AGAIN_LATER: u16 = 1013;
const SIGN_IN_ENDED: u16 = 4401;

#[derive(Deserialize)]
pub struct Opening {
    page: String,
    resume: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Frame<'a> {
    Hello { resume: &'a str, resumed: bool },
    Paused { reason: &'a str },
}

pub async fn open(
    State(web): State<Web>,
    operator: Operator,
    Extension(arrival): Extension<Arrival>,
    Query(Opening { page, resume }): Query<Opening>,
    request: Request,
) -> Result<Response> {
    let (app, (mut request, _)) = (web.app.clone(), request.into_parts());
    if !arrival.is_same_origin(&app, &request.headers) {
        return Err(Error::forbidden(
            "cross_site",
            "Only Weir's own pages may open a circuit. Behind a proxy, set Server:PublicUrl.",
        ));
    }
    check_length("page", &page, 4_096)?;
    let view = View::parse(&page)?;
    operator.authorize(&app, view.action()).await?;
    let upgrade = Upgrade::take(&mut request)
        .ok_or_else(|| Error::invalid("not_a_websocket", "Open this address as a WebSocket."))?;

    // Last, so that nothing that a cheaper check turns away ever holds a slot.
    let slot =
        app.limits.circuits.open(&operator.partition, operator.sign_in_id().unwrap_or_default(), resume.as_deref());
    Ok(upgrade.accept(Heartbeat::default(), move |socket| async move {
        match slot {
            // A browser cannot read the status of a failed upgrade, but it can read a close code.
            Err(ceiling) => socket.close(TRY_AGAIN_LATER, ceiling.0).await,
            Ok(slot) => {
                let snapshots = web.views.watch(&app, &page, operator.role, Subject::Page(view));
                run(&app, &operator, socket, slot, snapshots).await;
            }
        }
    }))
}

async fn run(
    app: &App,
    operator: &Operator,
    mut socket: Socket,
    slot: Slot,
    snapshots: watch::Receiver<Option<Snapshot>>,
) {
    let revoked = pin!(super::revoked(app, operator, app.store.signals().directory.subscribe()));
    let (code, reason) = tokio::select! {
        biased;
        () = app.shutdown.cancelled() => (GOING_AWAY, "Weir is stopping"),
        () = revoked => (SIGN_IN_ENDED, "the sign-in has ended or changed"),
        Err(ending) = push(&mut socket, &slot, snapshots) => match ending {
            Ending::Dropped => return,
            Ending::Closed => (NORMAL, ""),
            Ending::Abused(code) => (code, "too much was sent"),
        },
    };
    slot.close();
    socket.close(code, reason).await;
}

async fn push(
    socket: &mut Socket,
    slot: &Slot,
    mut snapshots: watch::Receiver<Option<Snapshot>>,
) -> Result<(), Ending> {
    send(socket, Frame::Hello { resume: &slot.token, resumed: slot.resumed }).await?;
    // A frame written just before a drop may never have arrived, so a resumed circuit starts whole too.
    let mut sent = Sent::default();
    let mut was_paused = false;
    loop {
        tokio::select! {
            ending = socket.ended() => return Err(ending),
            Ok(()) = snapshots.changed() => {}
        }
        let Some(snapshot) = snapshots.borrow_and_update().clone() else { continue };
        match snapshot.as_ref().map(|regions| sent.news(regions)) {
            Ok(regions) if regions.is_empty() && !was_paused => {}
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
