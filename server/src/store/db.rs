//! Runs one SQL text on either database.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, Postgres, Sqlite, SqliteConnection};
use tokio::sync::Mutex;

use super::value::{Params, arguments};
use super::{postgres, sqlite};
use crate::error::Result;

/// A pool of readers, or the connection of one transaction.
pub struct Db(pub(super) Source);

pub(super) enum Source {
    SqlitePool(sqlite::Readers),
    SqliteTransaction(Arc<Mutex<SqliteConnection>>),
    PostgresPool(postgres::Pool),
    PostgresTransaction(Arc<Mutex<postgres::Connection>>),
}

pub(super) trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

/// Expands `$run` once for each source, since sqlx's types differ between them.
macro_rules! on_source {
    ($db:expr, $sql:expr, $params:expr, |$executor:ident, $query:ident| $run:expr) => {
        match &$db.0 {
            Source::SqlitePool(readers) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments::<Sqlite>($params)?);
                let _reading = readers.enter().await;
                let $executor = &readers.pool;
                Ok($run?)
            }
            Source::SqliteTransaction(connection) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments::<Sqlite>($params)?);
                let $executor = &mut *connection.lock().await;
                Ok($run?)
            }
            Source::PostgresPool(pool) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments::<Postgres>($params)?);
                pool.acquire().await?.run(|$executor| Box::pin(async move { $run })).await
            }
            Source::PostgresTransaction(connection) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments::<Postgres>($params)?);
                connection.lock().await.run(|$executor| Box::pin(async move { $run })).await
            }
        }
    };
}

// Every text given to these is built from this module's own literals; callers' values are only ever bound.
// The futures are boxed, or every caller's would hold the state of all four sources.
impl Db {
    /// Returns the number of rows changed.
    pub(super) fn execute<'a>(&'a self, sql: &'a str, params: Params<'a>) -> BoxFuture<'a, Result<i64>> {
        Box::pin(async move {
            on_source!(self, sql, params, |executor, query| {
                query.execute(executor).await.map(|done| done.rows_affected() as i64)
            })
        })
    }

    pub(super) async fn all<T: Row>(&self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.rows(sql, params, Wanted::All).await?.decode()
    }

    pub(super) async fn first<T: Row>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>> {
        Ok(self.rows(sql, params, Wanted::First).await?.decode()?.pop())
    }

    /// The first row's only column, unless there is no row or it is null.
    pub(super) async fn scalar<T>(&self, sql: &str, params: Params<'_>) -> Result<Option<T>>
    where
        (Option<T>,): Row,
    {
        Ok(self.first::<(Option<T>,)>(sql, params).await?.and_then(|row| row.0))
    }

    pub(super) async fn count(&self, sql: &str, params: Params<'_>) -> Result<i64> {
        Ok(self.scalar(sql, params).await?.unwrap_or(0))
    }

    fn rows<'a>(&'a self, sql: &'a str, params: Params<'a>, wanted: Wanted) -> BoxFuture<'a, Result<Rows>> {
        Box::pin(async move {
            on_source!(self, sql, params, |executor, query| match wanted {
                Wanted::All => query.fetch_all(executor).await.map(Rows::from),
                // SQLite's thread then answers once, and not again to say that there is no more.
                Wanted::First => query.fetch_optional(executor).await.map(|row| Rows::from(Vec::from_iter(row))),
            })
        })
    }

    pub async fn ping(&self) -> Result<()> {
        self.count("SELECT count(*) FROM options", &[]).await.map(drop)
    }
}

#[derive(Clone, Copy)]
enum Wanted {
    All,
    First,
}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

impl Rows {
    fn decode<T: Row>(self) -> Result<Vec<T>> {
        Ok(match self {
            Self::Sqlite(rows) => rows.iter().map(T::from_row).collect::<Result<_, _>>()?,
            Self::Postgres(rows) => rows.iter().map(T::from_row).collect::<Result<_, _>>()?,
        })
    }
}

impl From<Vec<SqliteRow>> for Rows {
    fn from(rows: Vec<SqliteRow>) -> Self {
        Self::Sqlite(rows)
    }
}

impl From<Vec<PgRow>> for Rows {
    fn from(rows: Vec<PgRow>) -> Self {
        Self::Postgres(rows)
    }
}
