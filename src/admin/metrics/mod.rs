//! The figures for Prometheus. `docs/monitoring.md` lists them.

mod process;

use std::fmt;
use std::ops::RangeInclusive;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::App;
use crate::meters::Distribution;
use crate::shard::link::{RaftStatus, Role};
use crate::shard::{Figure, Service, Shared};

/// The powers of two that bound a histogram's buckets, and how many of its values make a unit.
struct Scale(RangeInclusive<u32>, f64);

/// ZooKeeper's times are in milliseconds, and ours are kept in microseconds.
const BRIEF: Scale = Scale(5..=23, 1000.0);
const LENGTHY: Scale = Scale(10..=29, 1000.0);
const ITEMS: Scale = Scale(0..=13, 1.0);
const BYTES: Scale = Scale(9..=22, 1.0);

pub fn routes() -> Router<App> {
    let scrape = async |State(app): State<App>| {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scrape(app)));
        let mut page = String::new();
        prometheus_text::encode(&mut page, &registry).expect("a string takes any text");
        ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page)
    };
    Router::new().route("/metrics", get(scrape))
}

struct Scrape(App);

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (shared, status) = (&self.0.shared, self.0.cluster.status.borrow().clone());
        let mut page = Page(encoder);
        page.zookeeper(shared, &status)?;
        page.raft(shared.service(), &status)?;
        page.cores(shared)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn zookeeper(&mut self, shared: &Shared, status: &RaftStatus) -> fmt::Result {
        for (name, figure) in shared.figures() {
            let help = format!("zk_{name} of mntr");
            match figure {
                Figure::Integer(value) => self.gauge(name, &help, value as f64)?,
                Figure::Decimal(value) => self.gauge(name, &help, value)?,
                Figure::Text(_) => {}
            }
        }
        let ([reads, writes], raft) = (shared.latencies_us(), &status.meters);
        for (name, what, values, scale) in [
            ("readlatency", "from taking in a read to its reply", &reads, BRIEF),
            ("updatelatency", "from taking in a write to its reply", &writes, BRIEF),
            ("fsynctime", "for one durable write to the log", &raft.log_write_us, BRIEF),
            ("snapshottime", "to save a snapshot", &raft.snapshot_us, LENGTHY),
            ("election_time", "without a leader, for each new one", &raft.election_us, LENGTHY),
        ] {
            self.histogram(name, &format!("Milliseconds {what}"), values, scale)?;
        }
        Ok(())
    }

    fn raft(&mut self, service: Service, status: &RaftStatus) -> fmt::Result {
        let serves = matches!(service, Service::Full(_));
        let leads = matches!(service, Service::Full(Role::Leader | Role::Standalone));
        let unapplied = status.committed_index.saturating_sub(status.applied_index);
        for (name, help, value) in [
            ("ready", "1 while the node serves reads and writes", serves.into()),
            ("leader", "1 while the node leads", leads.into()),
            ("term", "The Raft term", status.term),
            ("applied_index", "The last log entry applied", status.applied_index),
            ("apply_lag_entries", "Entries committed and not yet applied", unapplied),
            ("log_bytes", "The size of the log's files", status.log_bytes),
            ("snapshot_bytes", "The size of the snapshots", status.snapshot_bytes),
        ] {
            self.gauge(&format!("ringkeeper_{name}"), help, value as f64)?;
        }

        let raft = &status.meters;
        let help = "Requests in each log entry applied";
        self.histogram("ringkeeper_batch_requests", help, &raft.entry_commands, ITEMS)?;
        let help = "The size of each durable write to the log";
        self.histogram("ringkeeper_log_write_bytes", help, &raft.log_write_bytes, BYTES)?;

        let lags = raft.nodes.iter().filter_map(|node| Some((node.id, node.lag?)));
        let help = "On the leader: log entries that a member has yet to store";
        self.gauges("ringkeeper_member_lag_entries", help, "member", lags)?;
        let heard = raft.nodes.iter().filter_map(|node| Some((node.id, node.reachable?.into())));
        let help = "On the leader: 1 while a member answers";
        self.gauges("ringkeeper_member_reachable", help, "member", heard)
    }

    fn cores(&mut self, shared: &Shared) -> fmt::Result {
        let connections = (0..).zip(shared.connections_by_shard());
        let help = "Connections of each core that serves clients";
        self.gauges("ringkeeper_shard_connections", help, "shard", connections)?;

        let help = "CPU time of each core's threads";
        let name = "ringkeeper_core_cpu_seconds";
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        for (cpu, seconds) in process::cpu_seconds_by_core() {
            let labels = [("cpu", cpu)];
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, f64>(&seconds, None)?;
        }

        let Some(usage) = process::usage() else { return Ok(()) };
        self.0
            .encode_descriptor("process_cpu_seconds", "CPU time", None, MetricType::Counter)?
            .encode_counter::<NoLabelSet, _, f64>(&usage.cpu_seconds, None)?;
        self.gauge("process_resident_memory_bytes", "Memory in use", usage.resident_bytes)
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        mut values: impl Iterator<Item = (u32, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        values.try_for_each(|(key, value)| {
            family.encode_family(&[(label, key)])?.encode_gauge(&(value as f64))
        })
    }

    fn histogram(
        &mut self,
        name: &str,
        help: &str,
        values: &Distribution,
        Scale(powers, unit): Scale,
    ) -> fmt::Result {
        let (mut buckets, mut unlisted) = (Vec::new(), 0);
        for (bound, count) in values.buckets() {
            unlisted += count;
            if bound.is_power_of_two() && powers.contains(&bound.ilog2()) {
                buckets.push((bound as f64 / unit, std::mem::take(&mut unlisted)));
            }
        }
        // The encoder writes this bound as +Inf.
        buckets.push((f64::MAX, unlisted));
        self.0
            .encode_descriptor(name, help, None, MetricType::Histogram)?
            .encode_histogram::<NoLabelSet>(
                values.sum as f64 / unit,
                values.count(),
                &buckets,
                None,
            )
    }
}
