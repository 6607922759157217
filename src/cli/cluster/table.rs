//! A topology, for people to read.

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::topology::{Node, Standing, Topology};

const HEADINGS: [&str; 10] =
    ["ID", "TAG", "TYPE", "STATE", "ZONE", "PRIORITY", "LAG", "CORES", "PEER", "CLIENT"];

pub fn render(topology: &Topology) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(HEADINGS)
        .add_rows(topology.nodes.iter().map(row));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    let mut lines = vec![table.trim_fmt(), String::new()];
    lines.extend(summary(topology));
    lines.extend(topology.notes.iter().map(|note| format!("Note: {note}")));
    lines.join("\n")
}

fn row(node: &Node) -> [String; HEADINGS.len()] {
    [
        cell(node.id),
        cell(&node.tag),
        cell(node.kind),
        if node.reachable == Some(false) { cell("unreachable") } else { cell(node.state) },
        cell(&node.zone),
        cell(node.priority),
        cell(node.lag),
        cell(node.cores_max),
        cell(&node.peer),
        cell(&node.client),
    ]
}

/// Spelled as in the JSON.
fn cell(value: impl Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::Null => "-".to_owned(),
        serde_json::Value::String(text) => text.escape_debug().to_string(),
        other => other.to_string(),
    }
}

fn summary(topology: &Topology) -> Vec<String> {
    let Topology { term, election_quorum, commit_quorum, survives_zones, .. } = topology;
    if topology.nodes.iter().all(|node| node.state == Standing::Passive) {
        return Vec::new();
    }
    let mut leader = match topology.leader {
        Some(id) => format!("Leader: node {id}, in term {term}"),
        None => format!("Leader: none that this node reaches, in term {term}"),
    };
    if topology.preferred_zone.is_some() {
        leader += &format!("; preferred zone: {}", cell(&topology.preferred_zone));
    }
    let mut survives = match topology.survives_failures {
        0 => "Survives: no node failure".to_owned(),
        1 => "Survives: 1 node failure".to_owned(),
        count => format!("Survives: {count} node failures"),
    };
    if !survives_zones.is_empty() {
        let zones = Vec::from_iter(survives_zones.iter().map(cell)).join(" or ");
        survives += &format!("; the loss of zone {zones}");
    } else if topology.nodes.iter().any(|node| node.zone.is_some()) {
        survives += "; the loss of no zone";
    }
    let quorums = format!("Quorums: {election_quorum} to elect, {commit_quorum} to commit");
    vec![leader, quorums, survives]
}
