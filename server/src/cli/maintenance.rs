//! `weir backup`, `weir copy` and `weir healthcheck`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::say;
use crate::settings::Settings;
use crate::store::transfer;

pub async fn backup(settings: &Settings, file: &Path) -> anyhow::Result<()> {
    transfer::backup(&settings.database_url, file).await?;
    say(format_args!("Wrote {}.", file.display()));
    Ok(())
}

pub async fn copy(settings: &Settings, to: &str) -> anyhow::Result<()> {
    let progress = |table: &str, done: i64, total: i64| say(format_args!("{table}: {done} of {total} rows"));
    let rows = transfer::copy(&settings.database_url, to, progress).await?;
    say(format_args!("Copied {rows} rows, and every table's count matches. Now set Database:Url to the new database."));
    Ok(())
}

/// The image has no curl.
pub async fn healthcheck(settings: &Settings) -> anyhow::Result<()> {
    let address = match settings.listen {
        SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
        address => address,
    };
    let ask = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET /ready HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").await?;
        let mut status_line = [0; 12];
        stream.read_exact(&mut status_line).await.map(|_| status_line)
    };
    let answer = tokio::time::timeout(Duration::from_secs(4), ask).await.unwrap_or_else(|late| Err(late.into()));
    let status_line = answer.with_context(|| format!("Weir does not answer on {address}"))?;
    ensure!(status_line.ends_with(b"200"), "Weir is not ready: {}", status_line.escape_ascii());
    Ok(())
}
