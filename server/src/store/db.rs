//! Runs one SQL text on either database.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Arguments, AssertSqlSafe, FromRow, PgPool, Postgres, SqliteConnection, SqlitePool, Transaction};
use tokio::sync::Mutex;
use weir_model::{Action, Category, Guidance, HistoryKind, JobAction, JobState, Role, Status, Timestamp};

use super::postgres::Link;
use crate::error::{Error, Result};

/// A pool of readers, or the connection of one transaction.
pub struct Db {
    pub(super) source: Source,
    /// Set by any statement that changed a row or failed.
    pub(super) touched: AtomicBool,
}

pub(super) enum Source {
    SqlitePool(SqlitePool),
    SqliteTransaction(Arc<Mutex<SqliteConnection>>),
    PostgresPool(PgPool, Link),
    PostgresTransaction(Arc<Mutex<Option<Transaction<'static, Postgres>>>>, Link),
}

pub(super) trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

/// A bound value. Nulls keep their type, which PostgreSQL needs.
pub(super) enum Value<'a> {
    Int(Option<i64>),
    Real(Option<f64>),
    Bool(Option<bool>),
    Text(Option<&'a str>),
}

pub(super) trait Param: Sync {
    fn value(&self) -> Value<'_>;
}

pub(super) type Params<'a> = &'a [&'a dyn Param];

macro_rules! params {
    ($variant:ident, |$it:ident| $convert:expr, $($type:ty),+) => {$(
        impl Param for $type {
            fn value(&self) -> Value<'_> {
                let $it = self;
                Value::$variant(Some($convert))
            }
        }

        impl Param for Option<$type> {
            fn value(&self) -> Value<'_> {
                Value::$variant(self.as_ref().map(|$it| $convert))
            }
        }
    )+};
}

params!(Int, |it| *it, i64);
params!(Int, |it| it.0, Timestamp);
params!(Real, |it| *it, f64);
params!(Bool, |it| *it, bool);
params!(Text, |it| &**it, &str, String);
params!(Text, |it| it.as_str(), Action, Category, Guidance, HistoryKind, JobAction, JobState, Role, Status);

/// Collects the parameters of a statement that is put together at run time.
#[derive(Default)]
pub(super) struct Binder<'a>(pub Vec<&'a dyn Param>);

impl<'a> Binder<'a> {
    /// Returns the placeholder to put in the text.
    pub fn bind(&mut self, param: &'a dyn Param) -> String {
        self.0.push(param);
        format!("${}", self.0.len())
    }

    /// ` AND <test> $n` if there is a value, and nothing otherwise.
    pub fn and<T: Param>(&mut self, test: &str, value: &'a Option<T>) -> String {
        value.as_ref().map(|value| format!(" AND {test} {}", self.bind(value))).unwrap_or_default()
    }

    /// ` AND <column> IN (...)` if there are values, and nothing otherwise.
    pub fn and_in<T: Param>(&mut self, column: &str, values: &'a [T]) -> String {
        let list: Vec<String> = values.iter().map(|value| self.bind(value)).collect();
        if list.is_empty() { String::new() } else { format!(" AND {column} IN ({})", list.join(", ")) }
    }
}

/// PostgreSQL cannot store NUL, and both databases must hold the same.
fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// SQLite parses and plans a statement afresh on every run if its planner has looked at a bound value.
/// It does not look behind a unary plus, which changes neither the value nor the choice of index.
fn planned_once(sql: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(sql.replace('$', "+$"))
}

macro_rules! arguments {
    ($type:ty, $params:expr) => {{
        let mut arguments = <$type>::default();
        for param in $params {
            match param.value() {
                Value::Int(value) => arguments.add(value),
                Value::Real(value) => arguments.add(value),
                Value::Bool(value) => arguments.add(value),
                Value::Text(value) => arguments.add(value.map(storable).as_deref()),
            }
            .map_err(Error::internal)?;
        }
        arguments
    }};
}

/// Expands `$run` once for each source, since sqlx's types differ between them.
macro_rules! on_source {
    ($db:expr, $sql:expr, $params:expr, |$executor:ident, $query:ident| $run:expr) => {
        match &$db.source {
            Source::SqlitePool($executor) => {
                let $query = sqlx::query_with(planned_once($sql), arguments!(SqliteArguments, $params));
                $run.map_err(Error::from)
            }
            Source::SqliteTransaction(connection) => {
                let $query = sqlx::query_with(planned_once($sql), arguments!(SqliteArguments, $params));
                let $executor = &mut *connection.lock().await;
                $run.map_err(Error::from)
            }
            Source::PostgresPool($executor, link) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments!(PgArguments, $params));
                link.while_up(Box::pin(async { $run })).await
            }
            Source::PostgresTransaction(transaction, link) => {
                let $query = sqlx::query_with(AssertSqlSafe($sql), arguments!(PgArguments, $params));
                let mut transaction = transaction.lock().await;
                let $executor =
                    &mut **transaction.as_mut().ok_or_else(|| Error::internal("the transaction has ended"))?;
                link.while_up(Box::pin(async { $run })).await
            }
        }
    };
}

// Every text given to these is built from this module's own literals; callers' values are only ever bound.
impl Db {
    pub(super) fn new(source: Source) -> Self {
        Self { source, touched: AtomicBool::new(false) }
    }

    /// Returns the number of rows changed.
    pub(super) fn execute<'a>(&'a self, sql: &'a str, params: Params<'a>) -> Boxed<'a, i64> {
        Box::pin(async move {
            let changed = on_source!(self, sql, params, |executor, query| {
                query.execute(executor).await.map(|done| done.rows_affected())
            });
            self.touched.fetch_or(!matches!(changed, Ok(0)), Relaxed);
            changed.map(|rows| rows as i64)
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

    fn rows<'a>(&'a self, sql: &'a str, params: Params<'a>, wanted: Wanted) -> Boxed<'a, Rows> {
        Box::pin(async move {
            let rows = on_source!(self, sql, params, |executor, query| match wanted {
                Wanted::All => query.fetch_all(executor).await.map(Rows::from),
                // SQLite's thread then answers once, and not again to say that there is no more.
                Wanted::First => query.fetch_optional(executor).await.map(|row| Rows::from(Vec::from_iter(row))),
            });
            let changed = |rows: &Rows| !rows.is_empty() && !sql.starts_with("SELECT");
            self.touched.fetch_or(rows.as_ref().map_or(true, changed), Relaxed);
            rows
        })
    }

    pub async fn ping(&self) -> Result<()> {
        self.count("SELECT count(*) FROM options", &[]).await.map(drop)
    }
}

/// Boxed, or every caller's future would hold the state of all four sources.
type Boxed<'a, T> = futures_util::future::BoxFuture<'a, Result<T>>;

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

    fn is_empty(&self) -> bool {
        match self {
            Self::Sqlite(rows) => rows.is_empty(),
            Self::Postgres(rows) => rows.is_empty(),
        }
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
