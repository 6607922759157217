//! `mntr`'s figures for Prometheus, under ZooKeeper's names.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::App;
use crate::shard::{Figure, Shared};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes() -> Router<App> {
    let scrape = async |State(shared): State<Arc<Shared>>| {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Figures(shared.figures())));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a string takes any text");
        ([(CONTENT_TYPE, OPEN_METRICS)], page)
    };
    Router::new().route("/metrics", get(scrape))
}

#[derive(Debug)]
struct Figures(Vec<(&'static str, Figure)>);

impl Collector for Figures {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, figure) in &self.0 {
            let value = match *figure {
                Figure::Integer(value) => value as f64,
                Figure::Decimal(value) => value,
                Figure::Text(_) => continue,
            };
            let help = format!("zk_{name} of mntr");
            encoder
                .encode_descriptor(name, &help, None, MetricType::Gauge)?
                .encode_gauge(&value)?;
        }
        Ok(())
    }
}
