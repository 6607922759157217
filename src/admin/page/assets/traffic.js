// This node's throughput, latency and clients.

import {
  age, byId, bytes, code, count, element, microseconds, muted, number, show, table,
} from "./text.js";

const SPAN_MS = 60_000;
const samples = [];
let previous = null;

/** The buckets of what happened between two readings, each `[bound, count]`. */
const since = (now, before) => now.map(([bound, count], at) => [bound, count - before[at][1]]);
const total = (buckets) => buckets.reduce((sum, [, count]) => sum + count, 0);

/** The bound of the bucket that holds the 99th percentile, or null if there are no values. */
function tp99(buckets) {
  let left = Math.ceil(total(buckets) * 0.99);
  return left === 0 ? null : buckets.find(([, count]) => (left -= count) <= 0)[0];
}

export function showTraffic(node) {
  const { figures } = node;
  // A restart sets the totals back, and a hidden tab leaves a gap.
  const elapsed = figures.uptime - (previous?.figures.uptime ?? Infinity);
  if (elapsed > 0 && elapsed < 10_000) {
    const [reads, writes] = ["reads_us", "writes_us"].map((key) => since(node[key], previous[key]));
    const rate = (buckets) => (total(buckets) * 1000) / elapsed;
    samples.push({
      at: figures.uptime,
      reads: rate(reads),
      writes: rate(writes),
      readTp99: tp99(reads),
      writeTp99: tp99(writes),
    });
    while (samples[0].at < figures.uptime - SPAN_MS) samples.shift();
  } else {
    samples.length = 0;
  }
  previous = node;

  byId("totals").textContent = [
    count(figures.znode_count - 1, "znode"),
    bytes(figures.approximate_data_size),
    count(figures.global_sessions, "session"),
    count(figures.num_alive_connections, "connection"),
    count(figures.watch_count, "watch", "watches"),
  ].join(" · ");
  const last = samples.at(-1);
  const split = last && `${number(last.reads)} reads, ${number(last.writes)} writes`;
  plot("throughput", "Requests a second", split, (it) => it.reads + it.writes, number);
  // A read that waits for nothing is not timed, and lands in the first bucket.
  const reads = last?.readTp99 > 1 ? `of reads, ${microseconds(last.readTp99)}` : null;
  plot("latency", "TP99 of writes", reads, (it) => it.writeTp99, microseconds);
}

function plot(id, title, aside, valueOf, format) {
  const latest = samples.length > 0 ? valueOf(samples.at(-1)) : null;
  const peak = Math.max(0, ...samples.map(valueOf));
  show(
    byId(id),
    element("div", { className: "heading" }, element("h3", {}, title), muted(aside ?? "")),
    element("div", { className: "figure" }, latest === null ? "–" : format(latest)),
    chart(valueOf, peak),
    element("div", { className: "axis" }, muted("a minute ago"), muted(`peak ${format(peak)}`)),
  );
}

function chart(valueOf, peak) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  const x = (sample) => 100 - ((samples.at(-1).at - sample.at) * 100) / SPAN_MS;
  const y = (sample) => 99 - (90 * valueOf(sample)) / (peak || 1);
  const points = samples.map((sample) => `${x(sample)},${y(sample)}`).join(" ");
  const area = points && `${x(samples[0])},100 ${points} 100,100`;
  const svg = shape("svg", { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  svg.append(
    shape("polygon", { class: "area", points: area }),
    shape("polyline", { class: "line", points }),
  );
  return svg;
}

export function showClients({ rows, age_ms }) {
  const cells = (client) => [
    code(client.address),
    code(client.session),
    number(client.outstanding),
    number(client.requests_per_second),
  ];
  byId("clients-age").textContent = age(age_ms);
  const headings = ["Address", "Session", "Waiting", "Requests/s"];
  show(byId("clients"), table(headings, rows.map(cells), "No client is connected to this node."));
}
