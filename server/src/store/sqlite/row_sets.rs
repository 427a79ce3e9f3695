//! Writes a [`RowSet`]. A statement opens every index that it may touch, so rows that are alike share one.

use rusqlite::{Connection, params_from_iter};

use crate::error::Result;
use crate::store::queue::{Operation, RowSet};
use crate::store::value::Value;

/// Few sizes, since each is a prepared statement of its own.
const ROWS_AT_ONCE: [usize; 3] = [16, 4, 1];

type Row<'r, 'v> = &'r [Value<'v>];

/// `OR FAIL` spares SQLite a journal for each statement. Any failure rolls the whole group back.
pub(super) fn write(connection: &Connection, set: &RowSet<'_>) -> Result<()> {
    let RowSet { table, columns, .. } = set;
    match set.operation {
        Operation::Insert => insert(connection, set),
        Operation::Update { keys } => {
            let assigned = columns[keys..].join(" = ?, ");
            change(connection, &format!("UPDATE OR FAIL {table} SET {assigned} = ?"), set, keys)
        }
        Operation::Delete => change(connection, &format!("DELETE FROM {table}"), set, columns.len()),
    }
}

fn insert(connection: &Connection, set: &RowSet<'_>) -> Result<()> {
    let start = format!("INSERT OR FAIL INTO {} ({}) VALUES ", set.table, set.columns.join(", "));
    let row = format!("({})", repeated("?", set.columns.len()));
    let sql = |count| start.clone() + &repeated(&row, count);
    in_pieces(connection, &Vec::from_iter(set.rows()), sql, |piece| piece.iter().copied().flatten())
}

/// Rows share a statement if they differ only in the last of their keys.
fn change(connection: &Connection, start: &str, set: &RowSet<'_>, keys: usize) -> Result<()> {
    let last_key = keys - 1;
    let found_by = set.columns[..keys].join(" = ? AND ");
    let sql = |count| format!("{start} WHERE {found_by} IN ({})", repeated("?", count));
    let are_alike = |one: &Row, other: &Row| one[..last_key] == other[..last_key] && one[keys..] == other[keys..];
    for alike in Vec::from_iter(set.rows()).chunk_by(are_alike) {
        let shared = alike[0][keys..].iter().chain(&alike[0][..last_key]);
        in_pieces(connection, alike, sql, |piece| shared.clone().chain(piece.iter().map(|row| &row[last_key])))?;
    }
    Ok(())
}

fn in_pieces<'r, 'v, P: Iterator<Item = &'r Value<'v>>>(
    connection: &Connection,
    mut rows: &'r [Row<'r, 'v>],
    sql: impl Fn(usize) -> String,
    params: impl Fn(&'r [Row<'r, 'v>]) -> P,
) -> Result<()> {
    for count in ROWS_AT_ONCE {
        if rows.len() >= count {
            let mut statement = connection.prepare_cached(&sql(count))?;
            while let Some((piece, rest)) = rows.split_at_checked(count) {
                statement.execute(params_from_iter(params(piece)))?;
                rows = rest;
            }
        }
    }
    Ok(())
}

fn repeated(item: &str, count: usize) -> String {
    vec![item; count].join(", ")
}
