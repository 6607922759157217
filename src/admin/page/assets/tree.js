// The biggest subtrees, and the browser. The path being browsed is the address's fragment.

import { call } from "./api.js";
import {
  age, byId, bytes, code, count, element, muted, number, show, table, visible,
} from "./text.js";

const fragment = (path) => `#${new URLSearchParams({ path })}`;
const currentPath = () => new URLSearchParams(location.hash.slice(1)).get("path") ?? "/";
const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);
const link = (path, text) =>
  element("a", { href: fragment(path), title: visible(path) }, code(text));

function subtreeTable(heading, subtrees, label, whenEmpty) {
  const cells = (it) => [link(it.path, label(it.path)), number(it.nodes), bytes(it.data_bytes)];
  return table([heading, "Znodes", "Data"], subtrees.map(cells), whenEmpty);
}

export function showSubtrees({ rows, age_ms }) {
  const measure = byId("measure");
  measure.onchange = () => {
    show(byId("subtrees"), subtreeTable("Path", rows[measure.value], String));
  };
  measure.onchange();
  byId("subtrees-age").textContent = age(age_ms);
}

let newestRequest = null;
/** The last name of each page before this one, and of this one. */
let [trail, lastName] = [[], ""];

export async function browse() {
  const path = currentPath();
  showCrumbs(path);
  const request = call("GET", "status/znode", { path, after: trail.at(-1) ?? "" });
  newestRequest = request;
  const znode = await request.catch((error) => error);
  if (request !== newestRequest) return;
  if (znode instanceof Error) {
    show(byId("children"), element("p", { className: "error" }, znode.message));
    show(byId("pager"));
    byId("znode").hidden = true;
    return;
  }
  show(byId("children"), subtreeTable("Name", znode.children, nameOf, "No children."));
  showPager(znode);
  showZnode(znode);
}

function showCrumbs(path) {
  const names = path.split("/").filter(Boolean);
  const crumb = (name, at) => [" › ", link(`/${names.slice(0, at + 1).join("/")}`, name)];
  show(byId("crumbs"), element("span", {}, link("/", "root"), names.flatMap(crumb)));
}

function turnTo(pages) {
  trail = pages;
  browse();
}

function showPager({ children, child_count, more }) {
  if (!more && trail.length === 0) return show(byId("pager"));
  lastName = nameOf(children.at(-1)?.path ?? "");
  const button = (text, enabled, onclick) => element("button", { disabled: !enabled, onclick }, text);
  const next = () => trail.at(-1) !== lastName && turnTo([...trail, lastName]);
  const buttons = [
    button("Previous", trail.length > 0, () => turnTo(trail.slice(0, -1))),
    button("Next", more, next),
  ];
  show(
    byId("pager"),
    muted(`Page ${trail.length + 1} · ${count(child_count, "child", "children")}`),
    element("div", { className: "actions" }, buttons),
  );
}

function showZnode(znode) {
  const time = (ms) => (ms === 0 ? "–" : new Date(ms).toLocaleString());
  const facts = [
    ["Ephemeral", znode.owner ? `of session ${znode.owner}` : "no"],
    ["Version", number(znode.version)],
    ["Created", time(znode.created_ms)],
    ["Modified", time(znode.modified_ms)],
    ["Data", count(znode.data_bytes, "byte")],
  ];
  const terms = facts.flatMap(([term, fact]) => [element("dt", {}, term), element("dd", {}, fact)]);
  byId("znode").hidden = false;
  show(byId("znode"), element("dl", {}, terms), ...preview(znode));
}

function preview({ data_hex, data_bytes }) {
  if (data_hex === null) return [muted("An ACL guards this data. Only the admin token shows it.")];
  if (data_bytes === 0) return [];
  const pairs = data_hex.match(/../g);
  const isCut = pairs.length < data_bytes;
  let text;
  try {
    const data = Uint8Array.from(pairs, (pair) => parseInt(pair, 16));
    text = visible(new TextDecoder("utf-8", { fatal: true }).decode(data, { stream: isCut }));
  } catch {
    text = pairs.join(" ");
  }
  return [element("pre", {}, text), isCut && muted(`These are the first ${bytes(pairs.length)}.`)];
}

window.onhashchange = () => {
  turnTo([]);
  byId("browser").scrollIntoView({ block: "nearest" });
};
byId("go").onsubmit = (event) => {
  event.preventDefault();
  location.hash = fragment(byId("path").value.replace(/(.)\/$/, "$1"));
};
