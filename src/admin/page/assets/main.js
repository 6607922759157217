// Asks for the token, and keeps each part of the page fresh while it is in view.

import { call, forgetToken, hasToken, keepToken } from "./api.js";
import { badge, byId, show } from "./text.js";
import { showTopology } from "./topology.js";
import { showClients, showTraffic } from "./traffic.js";
import { browse, showSubtrees } from "./tree.js";

const main = document.querySelector("main");

function showHealth(text, tone) {
  show(byId("health"), badge(text, tone));
}

function signOut() {
  forgetToken();
  location.reload();
}

async function repeat(intervalMs, work) {
  if (!document.hidden) await work().catch(reportError);
  setTimeout(repeat, intervalMs, intervalMs, work);
}

function poll(path, intervalMs, use, onFailure = () => {}) {
  const failed = (error) => (error.status === 401 ? signOut() : onFailure());
  repeat(intervalMs, () => call("GET", path).then(use, failed));
}

function showNode(node) {
  const state = node.figures.server_state;
  if (state === "looking") showHealth("Not serving", "bad");
  else if (state === "read-only") showHealth("Read-only", "bad");
  else showHealth("Serving", "good");
  main.classList.remove("stale");
  byId("identity").textContent = `node ${node.id} · ${node.version} · ${node.level} token`;
  showTraffic(node);
}

async function start() {
  let node;
  try {
    node = await call("GET", "status/node");
  } catch (error) {
    forgetToken();
    byId("sign-in-error").textContent = error.message;
    return ask();
  }
  [byId("sign-in").hidden, byId("sign-out").hidden, main.hidden] = [true, false, false];
  poll("status/node", 1000, showNode, () => {
    showHealth("No answer from this node", "bad");
    main.classList.add("stale");
  });
  poll("cluster/topology", 2000, (topology) => showTopology(topology, node));
  poll("status/clients", 3000, showClients);
  poll("status/subtrees", 5000, showSubtrees);
  repeat(5000, browse);
}

function ask() {
  byId("sign-in").hidden = false;
  byId("token").focus();
}

byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  byId("token").value = "";
  start();
};

if (hasToken()) start();
else ask();
