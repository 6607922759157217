//! ZooKeeper's AdminServer: `/commands/NAME`, with its JSON.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::auth::Level::{self, Operator, Viewer};
use super::{App, Failure, background};
use crate::config::Address;
use crate::shard::link::Role;
use crate::shard::{Client, ENVIRONMENT, Figure, NOT_SERVING, Service, Shared};
use crate::topology::{Kind, Node};

/// Each command's name and aliases, and the token it takes. The open ones tell no more than the
/// four-letter words that are on by default.
const COMMANDS: [(&[&str], Option<Level>); 21] = [
    (&["configuration", "conf", "config"], None),
    (&["connection_stat_reset", "crst"], Some(Operator)),
    (&["connections", "cons"], Some(Viewer)),
    (&["dirs"], None),
    (&["dump"], Some(Viewer)),
    (&["environment", "env", "envi"], None),
    (&["get_trace_mask", "gtmk"], Some(Viewer)),
    (&["hash"], Some(Viewer)),
    (&["is_read_only", "isro"], None),
    (&["leader", "lead"], None),
    (&["monitor", "mntr"], None),
    (&["ruok"], None),
    (&["server_stats", "srvr"], None),
    (&["set_trace_mask", "stmk"], Some(Operator)),
    (&["stat_reset", "srst"], Some(Operator)),
    (&["stats", "stat"], None),
    (&["voting_view"], None),
    (&["watch_summary", "wchs"], None),
    (&["watches", "wchc"], Some(Viewer)),
    (&["watches_by_path", "wchp"], Some(Viewer)),
    (&["zabstate"], None),
];

/// These answer even while the node does not serve.
const ALWAYS: [&str; 4] = ["environment", "get_trace_mask", "monitor", "set_trace_mask"];

pub fn routes() -> Router<App> {
    let link =
        |(names, _): (&[&str], _)| format!("<a href=\"/commands/{0}\">{0}</a><br>\n", names[0]);
    let index = get(Html(COMMANDS.map(link).concat()));
    Router::new()
        .route("/commands", index.clone())
        .route("/commands/", index)
        .route("/commands/{name}", get(respond))
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(rename = "traceMask")]
    trace_mask: Option<String>,
}

/// Like ZooKeeper, it tells of an unknown command, or of a node that does not serve, with 200.
async fn respond(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(arguments): Query<Arguments>,
    headers: HeaderMap,
) -> Result<Response, Failure> {
    let Some((names, level)) = COMMANDS.iter().find(|(names, _)| names.contains(&&*name)) else {
        return Ok(render(&name, error(&format!("Unknown command: {name}"))));
    };
    level.map(|level| app.tokens.require(level, &headers)).transpose()?;
    let command = names[0];
    if app.shared.service() == Service::None && !ALWAYS.contains(&command) {
        return Ok(render(command, error(NOT_SERVING.trim_end())));
    }
    match command {
        "connections" | "stats" | "dump" | "watches" | "watches_by_path" => {
            list(app, command).await
        }
        _ => Ok(render(command, answer(&app, command, arguments).await?)),
    }
}

fn error(message: &str) -> Value {
    json!({ "error": message })
}

fn render(command: &str, mut fields: Value) -> Response {
    fields["command"] = command.into();
    fields["error"] = fields["error"].take();
    ([(CONTENT_TYPE, "application/json")], format!("{fields:#}\n")).into_response()
}

async fn answer(app: &App, command: &str, arguments: Arguments) -> Result<Value, Failure> {
    let (shared, status) = (&app.shared, app.cluster.status.borrow().clone());
    let (service, nodes) = (shared.service(), &status.meters.nodes);
    let is_leader = matches!(service, Service::Full(Role::Leader | Role::Standalone));
    Ok(match command {
        "ruok" => json!({}),
        "monitor" => figures(shared).into(),
        "server_stats" => server_stats(shared),
        "environment" => Value::from_iter(ENVIRONMENT),
        "configuration" => shared.settings().into_iter().map(setting).collect(),
        "is_read_only" => json!({ "read_only": service == Service::ReadOnly }),
        "dirs" => json!({ "datadir_size": status.snapshot_bytes, "logdir_size": status.log_bytes }),
        "watch_summary" => {
            let [connections, paths, watches] = shared.watch_counts();
            json!({ "num_connections": connections, "num_paths": paths, "num_total_watches": watches })
        }
        "leader" => {
            let leader = nodes.iter().find(|node| Some(node.id) == status.leader);
            let address = leader.and_then(|node| node.peer.as_ref()?.parse::<Address>().ok());
            let host = address.as_ref().map_or("", Address::host);
            json!({ "is_leader": is_leader, "leader_id": status.leader, "leader_ip": host })
        }
        "voting_view" => {
            let voters = nodes.iter().filter(|node| node.kind == Kind::Member);
            json!({ "current_config": Value::from_iter(voters.map(voter)) })
        }
        "zabstate" => json!({
            "myid": app.config.id,
            "is_leader": is_leader,
            "voting": nodes.iter().any(|node| node.id == app.config.id && node.kind == Kind::Member),
            "last_zxid": format!("{:#x}", shared.zxid()),
            "zab_epoch": shared.zxid() >> 32,
            "zab_counter": shared.zxid() as u32,
            "zabstate": if service == Service::ReadOnly { "election" } else { "broadcast" },
        }),
        "hash" => {
            let state = app.cluster.versions.latest(false).await?.state;
            json!({ "digests": [{ "zxid": state.zxid(), "digest": state.digest() as i64 }] })
        }
        "get_trace_mask" => json!({ "tracemask": shared.trace_mask() }),
        "set_trace_mask" => match arguments.trace_mask.and_then(|mask| mask.parse().ok()) {
            Some(mask) => {
                shared.set_trace_mask(mask);
                json!({ "tracemask": mask })
            }
            None => error("give a whole number as `traceMask`"),
        },
        "stat_reset" => {
            shared.reset_counters().await;
            json!({})
        }
        "connection_stat_reset" => {
            shared.reset_client_counters().await;
            json!({})
        }
        _ => unreachable!("every command has an answer"),
    })
}

/// The commands whose answers grow with the load.
async fn list(app: App, command: &'static str) -> Result<Response, Failure> {
    let shared = app.shared;
    let fields: Box<dyn FnOnce() -> Value + Send> = match command {
        "dump" => {
            let state = app.cluster.versions.latest(false).await?.state;
            Box::new(move || {
                let owned = state.sessions().flat_map(|(session, _)| {
                    state.ephemerals(session).map(move |path| (session, path))
                });
                // As on ZooKeeper's followers, the first is empty.
                json!({ "expiry_time_to_session_ids": {}, "session_id_to_ephemeral_paths": group(owned) })
            })
        }
        "watches" | "watches_by_path" => {
            let watches = shared.watches().await;
            Box::new(move || {
                let pairs = watches.iter().flat_map(|(path, sessions)| {
                    sessions.iter().map(move |session| (path, session))
                });
                if command == "watches_by_path" {
                    return json!({ "path_to_session_ids": group(pairs) });
                }
                let flipped = pairs.map(|(path, session)| (session, path));
                json!({ "session_id_to_watched_paths": group(flipped) })
            })
        }
        _ => {
            let clients = shared.clients().await;
            Box::new(move || connections(&shared, command == "stats", &clients))
        }
    };
    background::run(move || render(command, fields())).await
}

fn group<K: Ord, V>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

fn connections(shared: &Shared, is_brief: bool, clients: &[Client]) -> Value {
    let brief = |client: &Client| {
        json!({
            "remote_socket_address": client.remote_socket_address,
            "interest_ops": client.interest_ops,
            "outstanding_requests": client.outstanding_requests,
            "packets_received": client.packets_received,
            "packets_sent": client.packets_sent,
        })
    };
    let mut fields = if is_brief { server_stats(shared) } else { json!({}) };
    fields["connections"] =
        if is_brief { clients.iter().map(brief).collect() } else { json!(clients) };
    fields["secure_connections"] = json!([]);
    fields
}

pub fn figures(shared: &Shared) -> Map<String, Value> {
    let value = |figure| match figure {
        Figure::Integer(value) => Value::from(value),
        Figure::Decimal(value) => value.into(),
        Figure::Text(text) => text.into(),
    };
    shared.figures().into_iter().map(|(key, figure)| (key.into(), value(figure))).collect()
}

fn server_stats(shared: &Shared) -> Value {
    let figures = figures(shared);
    let same = [
        "packets_sent",
        "packets_received",
        "outstanding_requests",
        "min_latency",
        "avg_latency",
        "max_latency",
        "auth_failed_count",
        "server_state",
        "uptime",
    ];
    let mut stats = Value::from_iter(same.map(|key| (key, figures[key].clone())));
    stats["num_alive_client_connections"] = figures["num_alive_connections"].clone();
    stats["last_processed_zxid"] = shared.zxid().into();
    json!({
        "version": figures["version"],
        "read_only": shared.service() == Service::ReadOnly,
        "server_stats": stats,
        "node_count": figures["znode_count"],
    })
}

/// A line of `conf`, with `clientPort` as `client_port`.
fn setting((key, value): (&str, String)) -> (String, Value) {
    let spell =
        |c: char| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() };
    (key.chars().map(spell).collect(), value.parse::<i64>().map_or(value.into(), Value::from))
}

fn voter(node: &Node) -> (String, Value) {
    let peer = node.peer.as_slice();
    let view = json!({
        "server_addresses": peer,
        "election_addresses": peer,
        "client_address": node.client,
        "learner_type": "participant",
    });
    (node.id.to_string(), view)
}
