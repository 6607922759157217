//! Metrics, probes, ZooKeeper's JSON commands, the status page's data, and the log.

use std::collections::BTreeSet;
use std::fs;

use ringkeeper::config::Address;
use serde_json::{Value, json};
use zookeeper_client::{Acls, CreateMode};

use crate::harness::{Cluster, EPHEMERAL, Node, create, wait_for, wait_until};

const VIEWER: &str = "a-viewer-token";

fn fetch(address: &Address, path: &str, token: Option<&str>) -> (u16, String) {
    let mut request = ureq::get(format!("http://{address}{path}"));
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let request = request.config().proxy(None).http_status_as_error(false).build();
    let mut response = request.call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

fn status(node: &Node, path: &str, token: Option<&str>) -> u16 {
    fetch(&node.config.admin_address().address, path, token).0
}

fn admin_token(node: &Node) -> String {
    fs::read_to_string(node.config.admin_token_file()).unwrap().trim().to_owned()
}

fn json(node: &Node, path: &str, token: Option<&str>) -> Value {
    let (status, body) = fetch(&node.config.admin_address().address, path, token);
    assert_eq!(status, 200, "{path}: {body}");
    serde_json::from_str(&body).unwrap()
}

fn scrape(node: &Node) -> String {
    fetch(&node.config.metrics_address().address, "/metrics", None).1
}

fn metric(node: &Node, series: &str) -> Option<f64> {
    let page = scrape(node);
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

async fn lone_node_with_a_viewer() -> Cluster {
    let mut cluster = Cluster::new(1).await;
    let file = cluster.sandbox.path("viewer.token");
    fs::write(&file, VIEWER).unwrap();
    cluster[0].config.admin.viewer_token_file = Some(file);
    cluster.start_stopped().await;
    cluster
}

#[tokio::test]
async fn metrics_count_requests_disk_writes_and_snapshots() {
    let cluster = Cluster::start(1).await;
    let (node, client) = (&cluster[0], cluster[0].client().await);
    for name in 0..5 {
        create(&client, &format!("/{name}"), b"").await;
        client.get_data("/0").await.unwrap();
    }
    node.word("csnp").await;
    wait_until("a snapshot", async || metric(node, "snapshottime_count") == Some(1.0)).await;

    assert_eq!(metric(node, "updatelatency_count"), Some(5.0));
    assert_eq!(metric(node, "updatelatency_bucket{le=\"+Inf\"}"), Some(5.0));
    for series in ["readlatency_count", "fsynctime_count", "ringkeeper_batch_requests_sum"] {
        assert!(metric(node, series) >= Some(5.0), "{series}");
    }
    for series in ["updatelatency_sum", "fsynctime_sum", "process_resident_memory_bytes"] {
        assert!(metric(node, series) > Some(0.0), "{series}");
    }
    let cpu = node.config.cores.cpus.as_ref().unwrap()[0];
    assert!(metric(node, &format!("ringkeeper_core_cpu_seconds_total{{cpu=\"{cpu}\"}}")).is_some());
}

/// The words of a query that are neither functions nor labels.
fn metrics_of(query: &str) -> Vec<String> {
    let query = query.replace("by (job) ", "");
    let mut is_inside = false;
    let outside = query.chars().filter(|c| {
        is_inside = (is_inside || "{[".contains(*c)) && !"}]".contains(*c);
        !is_inside
    });
    let query = outside.collect::<String>().replace(" (", "(");
    let words = query.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words.filter(|word| word.starts_with(char::is_alphabetic) && !word.ends_with('('));
    names.map(|name| name.trim_end_matches(|c: char| !c.is_alphanumeric()).to_owned()).collect()
}

#[tokio::test]
async fn the_leader_has_every_metric_that_the_dashboard_and_the_alerts_name() {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../configs/monitoring/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let alerts = include_str!("../../configs/monitoring/alerts.yml").lines();
    let alerts = alerts.filter_map(|line| line.trim().strip_prefix("expr: "));
    let queries = targets.map(|target| target["expr"].as_str().unwrap()).chain(alerts);
    let mut named: BTreeSet<_> = queries.flat_map(metrics_of).collect();
    // Prometheus makes this one itself.
    assert!(named.remove("up") && named.contains("max_file_descriptor_count"));

    let mut cluster = Cluster::start(3).await;
    let (leader, [follower, _]) = cluster.roles().await;
    let heard = format!("ringkeeper_member_reachable{{member=\"{}\"}}", follower + 1);
    wait_until(&heard, async || metric(&cluster[leader], &heard) == Some(1.0)).await;
    let page = scrape(&cluster[leader]);
    named.retain(|name| page.lines().all(|line| line.split([' ', '{']).next() != Some(name)));
    assert_eq!(named, BTreeSet::new());

    assert_eq!(status(&cluster[leader], "/health/leader", None), 200);
    assert_eq!(status(&cluster[follower], "/health/leader", None), 503);
    assert_eq!(status(&cluster[follower], "/health/ready", None), 200);
    cluster[follower].kill();
    wait_until(&heard, async || metric(&cluster[leader], &heard) == Some(0.0)).await;
}

#[tokio::test]
async fn a_node_without_a_quorum_is_alive_but_not_ready() {
    let mut cluster = Cluster::new(3).await;
    cluster[0].spawn().logs("is starting").await;
    let node = &cluster[0];
    assert_eq!(status(node, "/health/live", None), 200);
    assert_eq!(status(node, "/health/ready", None), 503);
    assert_eq!(metric(node, "ringkeeper_ready"), Some(0.0));
    let error = "This ZooKeeper instance is not currently serving requests";
    assert_eq!(json(node, "/commands/ruok", None), json!({ "command": "ruok", "error": error }));
}

#[tokio::test]
async fn commands_answer_in_zookeepers_shapes_and_guard_what_reveals_data() {
    let cluster = lone_node_with_a_viewer().await;
    let (node, client) = (&cluster[0], cluster[0].client().await);
    client.create("/lock", b"", &EPHEMERAL).await.unwrap();
    let _watch = client.get_and_watch_data("/lock").await.unwrap();
    let (session, admin) = (client.session_id().0, admin_token(node));
    let open = |name: &str| json(node, &format!("/commands/{name}"), None);
    let guarded = |name: &str| {
        let path = format!("/commands/{name}");
        assert_eq!(status(node, &path, None), 401, "{name}");
        json(node, &path, Some(&admin))
    };

    assert_eq!(open("ruok"), json!({ "command": "ruok", "error": null }));
    assert_eq!(open("nope")["error"], "Unknown command: nope");
    assert_eq!(open("mntr")["ephemerals_count"], 1);
    assert_eq!(open("srvr")["server_stats"]["server_state"], "standalone");
    assert_eq!(open("conf")["client_port"], node.address().port());
    assert_eq!(open("lead")["is_leader"], true);
    assert_eq!(open("wchs")["num_total_watches"], 1);
    assert!(!open("stat").to_string().contains("session_id"));
    let locks = json!({ session.to_string(): ["/lock"] });
    assert_eq!(guarded("dump")["session_id_to_ephemeral_paths"], locks);
    assert_eq!(guarded("wchc")["session_id_to_watched_paths"], locks);
    assert_eq!(guarded("wchp")["path_to_session_ids"], json!({ "/lock": [session] }));
    let connections = guarded("cons")["connections"].take();
    assert!(connections.as_array().unwrap().iter().any(|it| it["session_id"] == session));
    guarded("stmk?traceMask=7");
    assert_eq!(guarded("gtmk")["tracemask"], 7);
    assert_eq!(status(node, "/commands/srst", Some(VIEWER)), 403);
    guarded("srst");
    assert_eq!(open("mntr")["avg_latency"], 0.0);

    let (_, index) = fetch(&node.config.admin_address().address, "/commands", None);
    let links: Vec<_> = index.split('"').filter(|part| part.starts_with("/commands/")).collect();
    assert!(links.len() > 20);
    for link in links {
        let answer = json(node, &format!("{link}?traceMask=1"), Some(&admin));
        assert_eq!(answer["error"], Value::Null, "{link}");
    }
}

#[tokio::test]
async fn the_page_s_data_takes_a_token_comes_in_pages_and_respects_acls() {
    let cluster = lone_node_with_a_viewer().await;
    let (node, client) = (&cluster[0], cluster[0].client().await);
    create(&client, "/many", b"open").await;
    let names: Vec<_> = (100..160).map(|name| format!("/many/{name}")).collect();
    futures_util::future::join_all(names.iter().map(|name| create(&client, name, b""))).await;
    client.auth("digest", b"ann:secret").await.unwrap();
    let private = CreateMode::Persistent.with_acls(Acls::creator_all());
    client.create("/private", b"hidden", &private).await.unwrap();

    for path in ["node", "clients", "subtrees", "znode?path=/"] {
        assert_eq!(status(node, &format!("/status/{path}"), None), 401, "{path}");
    }
    let view = |path: &str| json(node, &format!("/status/{path}"), Some(VIEWER));
    let (first, second) = (view("znode?path=/many"), view("znode?path=/many&after=149"));
    assert_eq!((&first["more"], &second["more"]), (&json!(true), &json!(false)));
    let children = [&first, &second].map(|page| page["children"].as_array().unwrap());
    assert!(children.into_iter().flatten().map(|it| it["path"].as_str().unwrap()).eq(&names));
    assert_eq!(first["data_hex"], hex::encode("open"));
    assert_eq!(view("znode?path=/private")["data_hex"], Value::Null);
    let revealed = json(node, "/status/znode?path=/private", Some(&admin_token(node)));
    assert_eq!(revealed["data_hex"], hex::encode("hidden"));
    for absent in ["/absent", "many", "/many/", "//", "%00"] {
        assert_eq!(status(node, &format!("/status/znode?path={absent}"), Some(VIEWER)), 404);
    }

    assert_eq!(view("subtrees")["rows"]["nodes"][0]["path"], "/many");
    assert_eq!(view("clients")["rows"][0]["session"], format!("{:#x}", client.session_id().0));
}

#[tokio::test]
async fn the_json_log_is_all_json_and_quiet_while_all_is_well() {
    let mut cluster = Cluster::new(1).await;
    let node = &mut cluster[0];
    node.spawn_with(|command| _ = command.args(["--log-format", "json"]));
    node.serving().await;
    let at_start = node.process().log();
    let client = node.client().await;
    create(&client, "/a", b"").await;
    scrape(node);
    drop(client);
    wait_for("the session's end", async || metric(node, "global_sessions").filter(|n| *n == 0.0))
        .await;
    assert_eq!(node.process().log(), at_start);

    node.config.cluster.secret_file = Some("absent".into());
    let failed = node.spawn_with(|command| _ = command.env("RINGKEEPER_LOG_FORMAT", "json"));
    failed.exit().await;
    let log = at_start + &failed.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["id"] == 1 && line["level"] == "INFO"));
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}

#[tokio::test]
async fn a_login_file_names_the_super_user() {
    let mut cluster = Cluster::new(1).await;
    let file = cluster.sandbox.path("super.login");
    let node = &mut cluster[0];
    node.config.auth.super_login_file = Some(file.clone());
    fs::write(&file, "only-a-password\n").unwrap();
    assert!(node.spawn().refusal().await.contains("write USER:PASSWORD"));

    fs::write(&file, "admin:password\n").unwrap();
    node.start().await;
    let client = node.client().await;
    client
        .create("/fixed", b"", &CreateMode::Persistent.with_acls(Acls::anyone_read()))
        .await
        .unwrap();
    assert!(client.set_data("/fixed", b"", None).await.is_err());
    client.auth("digest", b"admin:password").await.unwrap();
    client.set_data("/fixed", b"", None).await.unwrap();
}
