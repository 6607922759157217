// The nodes by zone, and the actions that the token allows.

import { call } from "./api.js";
import { badge, byId, count, element, number, show, visible } from "./text.js";

const NODE = "admin/cluster/node";
const dialog = document.querySelector("dialog");

/** The newest topology, and this node's own status. */
let [topology, own] = [null, null];

export function showTopology(newest, node = own) {
  [topology, own] = [newest, node];
  const zones = Map.groupBy(topology.nodes, (node) => node.zone ?? "");
  const names = [...zones.keys()].sort();
  show(byId("zones"), ...names.map((zone) => zoneCard(zone, zones.get(zone))));
  show(byId("notes"), ...topology.notes.map((note) => element("li", {}, note)));
  byId("resilience").textContent = summary();
  show(
    byId("cluster-actions"),
    action("operator", "Re-elect", "Move leadership to another node", reelect),
    action("admin", "Preferred zone", "Set the leader's zone", preferZone),
    action("admin", "Quorums", "Set the quorum sizes", setQuorums),
    action("admin", "Add node", "Add a node", add),
  );
}

function summary() {
  if (topology.leader === null) return "no leader can be reached, so this is one node's own view";
  const zones = new Intl.ListFormat("en", { type: "disjunction" }).format(topology.survives_zones);
  const failures = count(topology.survives_failures, "failure");
  const orZones = zones && `, or the loss of zone ${visible(zones)}`;
  return `term ${topology.term} · survives ${failures}${orZones}`;
}

function zoneCard(zone, nodes) {
  const title = element("h3", {}, zone ? `Zone ${visible(zone)}` : "No zone");
  const preferred = zone === topology.preferred_zone && badge("preferred");
  const heading = element("div", { className: "heading" }, title, preferred);
  return element("div", { className: "card" }, heading, nodes.map(nodeRow));
}

function nodeRow(node) {
  const { id, type, state } = node;
  const isDown = node.reachable === false;
  const tone = isDown ? "bad" : state === "leader" ? "gold" : "";
  const details = [
    type,
    node.lag !== null && `lag ${number(node.lag)}`,
    node.priority !== 1 && `priority ${node.priority}`,
    node.peer,
  ];
  const mayLead = type === "member" && state !== "leader" && node.priority > 0 && !isDown;
  const post = (verb) => (title) => ask(title, "POST", `admin/cluster/${verb}`, { id });
  const remove = (title) => ask(title, "DELETE", NODE, { id });
  const actions = [
    mayLead && action("operator", "Lead", `Make node ${id} the leader`, post("reelect")),
    type === "watcher"
      ? action("admin", "Promote", `Give node ${id} a vote`, post("promote"))
      : action("admin", "Demote", `Make node ${id} a watcher`, post("demote")),
    action("admin", "Edit", `Edit node ${id}`, (title) => edit(title, id)),
    action("admin", "Remove", `Remove node ${id} from the cluster`, remove),
  ];
  return element(
    "div",
    { className: "node" },
    element("span", { className: `tag ${tone}` }, node.tag),
    element("h3", {}, `Node ${id}`, id === own.id && " (this one)"),
    badge(isDown ? "unreachable" : state, tone),
    element("span", { className: "detail" }, details.filter(Boolean).join(" · ")),
    element("div", { className: "actions" }, actions),
  );
}

/** A button, if the token has that level. */
function action(level, text, title, open) {
  const allowed = own.level === "admin" || own.level === level;
  return allowed && element("button", { title, onclick: () => open(title) }, text);
}

function field(label, name, value, properties = {}) {
  const input = element("input", { name, value: value ?? "", ...properties });
  return element("label", {}, label, input);
}

const WHOLE = { type: "number", min: 0 };
const traits = (node) => [
  field("Tag", "tag", node.tag, { pattern: "[A-Z]{1,4}", placeholder: "1 to 4 capitals" }),
  field("Zone", "zone", node.zone),
  field("Priority", "priority", node.priority, { ...WHOLE, placeholder: "0 never leads" }),
  field("Most cores, or 0", "maxUtilizedCores", node.maxUtilizedCores, WHOLE),
];

const reelect = (title) => ask(title, "POST", "admin/cluster/reelect");

function add(title) {
  ask(title, "PUT", NODE, {}, [
    field("Peer address", "url", "", { required: true, placeholder: "host:2888" }),
    ...traits({}),
    field("Never votes", "watcher", "true", { type: "checkbox" }),
  ]);
}

function edit(title, id) {
  const node = topology.nodes.find((node) => node.id === id);
  ask(title, "PATCH", NODE, { id, zone: "" }, traits(node));
}

function preferZone(title) {
  const zone = field("Zone", "zone", topology.preferred_zone, { placeholder: "none" });
  ask(title, "PUT", "admin/cluster/preferred-zone", { zone: "" }, [zone]);
}

function setQuorums(title) {
  const method = (given) => (Object.keys(given).length > 0 ? "PUT" : "DELETE");
  const majority = { ...WHOLE, placeholder: "both empty for majorities" };
  ask(title, method, "admin/cluster/quorums", {}, [
    field("To elect", "election", topology.election_quorum, majority),
    field("To commit", "commit", topology.commit_quorum, majority),
  ]);
}

/** Every change is confirmed. Filled fields outrank `defaults`, and a refusal stays in view. */
function ask(title, method, path, defaults = {}, fields = []) {
  const refusal = element("p", { className: "error", role: "alert" });
  const cancel = element("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const confirm = element("button", { className: "primary" }, "Confirm");
  const buttons = element("div", { className: "actions" }, cancel, confirm);
  const form = element("form", {}, element("h2", {}, title), fields, refusal, buttons);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value !== ""));
    const verb = typeof method === "function" ? method(given) : method;
    confirm.disabled = true;
    try {
      showTopology(await call(verb, path, { ...defaults, ...given }));
      if (form.isConnected) dialog.close();
    } catch (error) {
      refusal.textContent = error.message;
    }
    confirm.disabled = false;
  };
  dialog.replaceChildren(form);
  dialog.showModal();
}
