//! Takes libpq's TLS settings out of a connection string, since tokio-postgres refuses most of them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::server_check::{Check, TlsOptions};

/// Finds a peer that vanished while the connection was idle.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub fn parse(text: &str) -> Result<(Config, TlsOptions)> {
    let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
    let (base, pairs) = if is_url { split_url(text)? } else { ("", split_pairs(text)?) };
    let mut mode = std::env::var("PGSSLMODE").ok();
    let mut root = std::env::var("PGSSLROOTCERT").ok();
    let (mut certificate, mut key, mut others) = (None, None, Vec::new());
    for Pair { name, value, text } in pairs {
        match name {
            "sslmode" => mode = Some(value),
            "sslrootcert" => root = Some(value),
            "sslcert" => certificate = Some(value.into()),
            "sslkey" => key = Some(value.into()),
            _ => others.push(text),
        }
    }
    let rest = if is_url { format!("{base}?{}", others.join("&")) } else { others.join(" ") };
    let mut config: Config = rest.parse()?;
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(KEEPALIVE);
    }

    let trusts_system = root.as_deref() == Some("system");
    let default_mode = if trusts_system { "verify-full" } else { "prefer" };
    let (mode, check) = match mode.as_deref().unwrap_or(default_mode) {
        "verify-full" => (SslMode::Require, Check::IssuerAndName),
        _ if trusts_system => bail!("sslrootcert=system needs sslmode=verify-full"),
        "verify-ca" => (SslMode::Require, Check::Issuer),
        "require" if root.is_some() => (SslMode::Require, Check::Issuer),
        "require" => (SslMode::Require, Check::Nothing),
        "prefer" | "allow" => (SslMode::Prefer, Check::Nothing),
        "disable" => (SslMode::Disable, Check::Nothing),
        _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
    };
    // As in libpq, a Unix socket is never encrypted.
    let is_local = config.get_hostaddrs().is_empty()
        && config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_)));
    config.ssl_mode(if is_local { SslMode::Disable } else { mode });

    let root_file = match root {
        Some(_) if trusts_system => None,
        Some(file) => Some(file.into()),
        None => std::env::home_dir()
            .map(|home| home.join(".postgresql/root.crt"))
            .filter(|file| file.exists()),
    };
    if check == Check::Issuer && root_file.is_none() {
        bail!("sslmode=verify-ca needs sslrootcert");
    }
    let identity = match (certificate, key) {
        (None, None) => None,
        (Some(certificate), Some(key)) => Some((certificate, key)),
        _ => bail!("sslcert and sslkey go together"),
    };
    Ok((config, TlsOptions { check, root_file, identity }))
}

struct Pair<'a> {
    name: &'a str,
    value: String,
    /// As it was written.
    text: &'a str,
}

fn split_url(url: &str) -> Result<(&str, Vec<Pair<'_>>)> {
    // A password may hold a question mark.
    let host_at = url.find('@').filter(|&at| url[..at].matches('/').count() == 2).unwrap_or(0);
    let (base, query) = url.split_at(url[host_at..].find('?').map_or(url.len(), |at| host_at + at));
    let pairs =
        query.trim_start_matches('?').split('&').filter(|text| !text.is_empty()).map(|text| {
            let (name, value) = text.split_once('=').context("a parameter has no '='")?;
            Ok(Pair { name, value: percent_decode_str(value).decode_utf8()?.into_owned(), text })
        });
    Ok((base, pairs.collect::<Result<_>>()?))
}

fn split_pairs(mut rest: &str) -> Result<Vec<Pair<'_>>> {
    let mut pairs = Vec::new();
    while !rest.is_empty() {
        let (name, after) =
            rest.split_once('=').context("expected postgres://… or key=value pairs")?;
        let after = after.trim_start();
        let quoted = after.strip_prefix('\'');
        let mut characters = quoted.unwrap_or(after).chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.extend(characters.next()),
                Some('\'') if quoted.is_some() => break,
                None if quoted.is_some() => bail!("a quoted value does not end"),
                Some(next) if quoted.is_some() || !next.is_whitespace() => value.push(next),
                _ => break,
            }
        }
        let (text, after) = rest.split_at(rest.len() - characters.as_str().len());
        pairs.push(Pair { name: name.trim(), value, text });
        rest = after.trim_start();
    }
    Ok(pairs)
}
