//! Draws a comparison: throughput above, TP99 below, and the rounds end to end.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::compare::{Comparison, Side};
use crate::load::Point;
use crate::output::figure;

const SIZE: (u32, u32) = (900, 620);
/// Blue and orange, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(230, 126, 0)];
const GRID: RGBColor = RGBColor(225, 225, 225);
const FONT: &str = "sans-serif";

struct Panel {
    title: &'static str,
    value: fn(&Point) -> Option<f64>,
    median: fn(&Side) -> f64,
}

const PANELS: [Panel; 2] = [
    Panel {
        title: "Requests per second",
        value: |point| Some(point.requests_per_second),
        median: |side| side.median.requests_per_second,
    },
    Panel { title: "TP99, ms", value: |point| point.tp99_ms, median: |side| side.median.tp99_ms },
];

pub fn draw(comparison: &Comparison, path: &Path) -> Result<()> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        page.fill(&WHITE)?;
        let body = page.margin(12, 0, 0, 0).titled(&comparison.load.to_string(), (FONT, 24))?;
        for (area, panel) in body.split_evenly((2, 1)).iter().zip(&PANELS) {
            draw_panel(area, comparison, panel)?;
        }
        page.present()?;
    }
    std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    comparison: &Comparison,
    panel: &Panel,
) -> Result<()> {
    let round_seconds = comparison.load.duration.as_secs_f64();
    let seconds = round_seconds * comparison.ensembles[0].rounds.len() as f64;
    let rounds = comparison.ensembles.iter().flat_map(|side| &side.rounds);
    let values = rounds.flat_map(|round| &round.timeline).filter_map(panel.value);
    // The legend goes in the room above the highest point.
    let top = values.reduce(f64::max).filter(|&highest| highest > 0.0).unwrap_or(1.0) * 1.35;

    let mut chart = ChartBuilder::on(area)
        .margin(12)
        .margin_right(24)
        .x_label_area_size(42)
        .y_label_area_size(84)
        .build_cartesian_2d(0.0..seconds, 0.0..top)?;
    let plain = |value: &f64| (*value as f32).to_string();
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .label_style((FONT, 15))
        .x_label_formatter(&plain)
        .y_label_formatter(&plain)
        .y_labels(6)
        .x_desc("Measured seconds, round after round")
        .y_desc(panel.title)
        .draw()?;

    for (side, colour) in comparison.ensembles.iter().zip(COLOURS) {
        let style = colour.stroke_width(2);
        let lines = side.rounds.iter().enumerate().map(|(index, round)| {
            let start = round_seconds * index as f64;
            let place = |point: &Point| Some((start + point.seconds, (panel.value)(point)?));
            PathElement::new(round.timeline.iter().filter_map(place).collect::<Vec<_>>(), style)
        });
        chart
            .draw_series(lines)?
            .label(format!("{}: {}", side.name, figure(Some((panel.median)(side)))))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font((FONT, 16))
        .draw()?;
    Ok(())
}
