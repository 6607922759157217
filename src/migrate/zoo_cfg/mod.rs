//! A [`Config`] from ZooKeeper's `zoo.cfg`. `docs/zoo-cfg.md` says what becomes of each key.

mod jaas;
mod security;
mod servers;
mod settings;

#[cfg(test)]
mod tests;

use std::path::Path;

use self::settings::Settings;
use super::folders::OURS;
use crate::config::{Address, Config, Error, require};

const TICK_MS_DEFAULT: u32 = 3000;
const ADMIN_PORT_DEFAULT: u16 = 8080;
const METRICS_PORT_DEFAULT: u16 = 7000;

/// By its name or, failing that, by a key that our TOML never has.
pub fn is_zoo_cfg(path: &Path) -> bool {
    let is_telltale = |key: &String| ["dataDir", "clientPort", "tickTime"].contains(&key.as_str());
    path.extension().is_none_or(|extension| extension != "toml")
        && (path.ends_with("zoo.cfg")
            || path.is_file()
                && settings::read_properties(path).is_ok_and(|keys| keys.keys().any(is_telltale)))
}

/// Returns the config, and the keys that played no part in it.
/// `variable` looks in the environment, where ZooKeeper's scripts find the flags of its JVM.
pub fn load(
    path: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(Config, Vec<String>), Error> {
    let mut settings = Settings::read(path, variable)?;
    let config = translate(&mut settings)
        .map_err(|cause| Error::InFile { path: path.to_owned(), cause: Box::new(cause) })?;
    Ok((config, settings.keys_from("")))
}

fn translate(settings: &mut Settings) -> Result<Config, Error> {
    let Some(data_dir) = settings.path("dataDir")? else {
        return Err(Error::Invalid(
            "dataDir is not set; add it, as in dataDir=/var/lib/zookeeper".into(),
        ));
    };
    let log_dir = settings.path("dataLogDir")?.filter(|log_dir| *log_dir != data_dir);
    let mut config = Config {
        data_dir: data_dir.join(OURS),
        log_dir: log_dir.map(|log_dir| log_dir.join(OURS)),
        ..Config::default()
    };
    let everywhere = servers::translate(settings, &data_dir, &mut config)?;
    translate_clients(settings, &mut config)?;
    translate_http(settings, everywhere, &mut config)?;
    if let Some(count) = settings.number::<usize>("autopurge.snapRetainCount")? {
        config.storage.snapshots_kept = count.max(3);
    }
    security::translate(settings, &mut config)?;
    config.validate()?;
    Ok(config)
}

fn translate_clients(settings: &mut Settings, config: &mut Config) -> Result<(), Error> {
    let clients = &mut config.clients;
    let tick_ms = settings.number("tickTime")?.unwrap_or(TICK_MS_DEFAULT);
    require!(tick_ms > 0, "tickTime is 0; set it to 2000, or remove it");
    let mut timeout_ms = |key, ticks| match settings.text(key)?.as_deref() {
        None | Some("-1") => Ok(tick_ms.saturating_mul(ticks)),
        Some(text) => settings::parse_number(key, text),
    };
    clients.min_session_timeout_ms = timeout_ms("minSessionTimeout", 2)?;
    clients.max_session_timeout_ms = timeout_ms("maxSessionTimeout", 20)?;
    let per_address: Option<i32> = settings.number("maxClientCnxns")?;
    clients.connections_per_address = per_address.map_or(0, |limit| limit.max(0) as usize);
    let total: Option<i32> = settings.number("maxCnxns")?;
    clients.connections_max = total.filter(|limit| *limit > 0).map(|limit| limit as usize);
    clients.read_only = settings.is_on("readonlymode.enabled")?;
    clients.reconfig = settings.is_on("reconfigEnabled")?;

    if let Some(text) = settings.text("jute.maxbuffer")? {
        let hex = text.strip_prefix("0x").and_then(|hex| usize::from_str_radix(hex, 16).ok());
        let bytes = hex.map_or_else(|| settings::parse_number("jute.maxbuffer", &text), Ok)?;
        // People set hundreds of megabytes, to mean no limit.
        clients.request_bytes_max = bytes.min(crate::limits::REQUEST_BYTES_MAX);
        clients.clickhouse_request_bytes_max =
            clients.clickhouse_request_bytes_max.max(clients.request_bytes_max);
    }
    clients.words = settings.list("4lw.commands.whitelist")?;
    Ok(())
}

/// A port that the file leaves to its default is taken only if it is free.
fn translate_http(
    settings: &mut Settings,
    everywhere: &str,
    config: &mut Config,
) -> Result<(), Error> {
    let listen = &mut config.listen;
    if settings.switch("admin.enableServer")? != Some(false) {
        let host = settings.text("admin.serverAddress")?;
        if let Some(port) = settings.number("admin.serverPort")? {
            listen.admin = Some(address(host.as_deref().unwrap_or(everywhere), port)?);
        } else if let Some(host) = host {
            listen.admin_if_free = Some(address(&host, ADMIN_PORT_DEFAULT)?);
        }
    }
    let provider = settings.peek("metricsProvider.className");
    if provider.is_some_and(|class| class.ends_with(".PrometheusMetricsProvider")) {
        settings.text("metricsProvider.className")?;
        let host = settings.text("metricsProvider.httpHost")?;
        let host = host.as_deref().unwrap_or(everywhere);
        match settings.number("metricsProvider.httpPort")? {
            Some(port) => listen.metrics = Some(address(host, port)?),
            None => listen.metrics_if_free = Some(address(host, METRICS_PORT_DEFAULT)?),
        }
    }
    Ok(())
}

/// Takes an IPv6 address with or without brackets.
fn address(host: &str, port: u16) -> Result<Address, Error> {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    let text = if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    text.parse().map_err(|error| Error::Invalid(format!("{error}")))
}
