//! tower-sessions' view of the `sign_ins` table. Its stock store has no user column, so it could
//! neither list nor end one user's sign-ins.

use serde::Deserialize;
use tower_sessions::session::{Id, Record};
use tower_sessions::{SessionStore, session_store};
use weir_model::SignIn;

use super::SignIns;
use super::sign_ins::{FIELD, SessionData, is_live, stored_id};
use crate::error::Error;
use crate::store::Store;

#[derive(Clone)]
pub struct SignInStore(pub(super) Store);

impl std::fmt::Debug for SignInStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SignInStore")
    }
}

fn backend(error: impl Into<Error>) -> session_store::Error {
    session_store::Error::Backend(error.into().with_cause())
}

impl From<tower_sessions::session::Error> for Error {
    fn from(error: tower_sessions::session::Error) -> Self {
        Self::unavailable("database_unavailable", "Sign-ins cannot be reached in the database. Try again shortly.")
            .because(error)
    }
}

#[async_trait::async_trait]
impl SessionStore for SignInStore {
    async fn create(&self, record: &mut Record) -> session_store::Result<()> {
        let data = SessionData::deserialize(record.data.get(FIELD).unwrap_or_default());
        let SessionData { user_id, complete, address, user_agent } =
            data.map_err(|error| backend(Error::internal(error)))?;
        let id = stored_id(&record.id);
        let now = self.0.now();
        let sign_in = SignIn { id, user_id, complete, address, user_agent, created_at: now, last_seen_at: now };
        self.0.write(move |tx| async move { tx.insert_sign_in(&sign_in).await }).await.map_err(backend)
    }

    /// A sign-in never changes, since each step gets a new id. Writing it again could revive an ended one.
    async fn save(&self, _: &Record) -> session_store::Result<()> {
        Ok(())
    }

    async fn load(&self, id: &Id) -> session_store::Result<Option<Record>> {
        let found = self.0.sign_in(&stored_id(id)).await.map_err(backend)?;
        Ok(found.filter(|found| is_live(found, self.0.now())).map(|found| {
            let SignIn { user_id, complete, address, user_agent, created_at, .. } = found;
            let data =
                [(FIELD.to_owned(), serde_json::json!(SessionData { user_id, complete, address, user_agent }))].into();
            Record { id: *id, data, expiry_date: created_at.plus_seconds(SignIns::LIFE_SECONDS).utc() }
        }))
    }

    async fn delete(&self, id: &Id) -> session_store::Result<()> {
        let id = stored_id(id);
        self.0.write(move |tx| async move { tx.delete_sign_in(&id).await }).await.map_err(backend)
    }
}
