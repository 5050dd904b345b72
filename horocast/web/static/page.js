// Polls the status, and reads the rest again whenever a period closes.

import { drawChart, drawSparkline } from "./charts.js";
import { drawDisk } from "./disk.js";
import { $, api, count, counted, html, percent, useCalendar, when } from "./elements.js";
import { drawNode, startSearch } from "./node.js";

const POLL_MS = 2000;
const STALE_MS = 60_000; // a forgotten node must leave the page without waiting for a boundary
const DISK_NODES = 1500;

let status;
let summaries = [];
let drawnFor;
let turn = 0;

function tile(name, figure, ...note) {
  $(`#${name} b`).textContent = figure;
  $(`#${name} p`).replaceChildren(...note);
}

function announce(state, tone, notice = "") {
  Object.assign($("#state"), { textContent: state, className: tone });
  Object.assign($("#notice"), { textContent: notice, hidden: !notice });
}

const hasForecaster = () => status.roles.some(({ role }) => role === "forecaster");

function drawStatus() {
  const { roles, events, events_per_second: rates, open_period: open } = status;
  const names = roles.map(({ role }) => role).join(", ");
  const elsewhere = `This process runs: ${names}. Accuracy and nodes are on the forecaster's page.`;
  if (status.faults.length) announce("Unhealthy", "bad", status.faults.join("; "));
  else if (!status.ready) announce("Starting", "warn");
  else announce("Live", "good", hasForecaster() ? "" : elsewhere);

  const about = [`periods of ${status.interval}`, `${status.model} model`];
  if (status.nodes !== null) about.unshift(counted(status.nodes, "node"));
  if (open) about.unshift(`Open period: ${when(open.start, "long")}`);
  $("#about").textContent = about.join(" · ");

  const refused = status.rejected ? `, ${count(status.rejected)} refused` : "";
  const total = events === null ? "counted by intake and the embedder" : `${count(events)} in all`;
  tile("rate", rates.length ? count(rates.at(-1)) : "–", total + refused);
  drawSparkline($("#rate svg"), rates);
  const [slowest] = roles.filter(({ lag }) => lag !== null).sort((a, b) => b.lag - a.lag);
  const behind = slowest?.lag ? `furthest behind: ${slowest.role}` : "caught up";
  tile("lag", slowest ? count(slowest.lag) : "–", slowest ? behind : "not reading yet");
}

function drawAccuracy() {
  const last = summaries.findLast((summary) => summary.mrr !== null);
  if (last) {
    const lead = last.mrr - last.baseline_mrr;
    const signed = `${lead < 0 ? "−" : "+"}${Math.abs(lead).toFixed(3)}`;
    const change = html("strong", { class: lead < 0 ? "warn" : "good" }, signed);
    tile("mrr", last.mrr.toFixed(3), change, ` on the baseline's ${last.baseline_mrr.toFixed(3)}`);
    const first = `first for ${percent(last.hits_at_1)} of ${counted(last.scored, "event")}`;
    tile("hits", percent(last.hits_at_10), `${first} on ${when(last.period.start)}`);
  } else {
    const waiting = status.model === "none" ? "no forecasts with --model none" : "nothing scored yet";
    for (const name of ["mrr", "hits"]) tile(name, "–", hasForecaster() ? waiting : "no forecaster here");
  }
  drawChart(summaries, status.model !== "none");
}

async function drawGraph() {
  const mine = ++turn;
  const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const { nodes } = await api("disk", { ...asked, limit: DISK_NODES });
  const wanted = asked.name ? asked : nodes[0] && { name: nodes[0].node, type: nodes[0].type };
  let node;
  let excuse = "Nodes appear once their first period has closed.";
  try {
    node = wanted && (await api("node", wanted));
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    excuse = error.message;
  }
  if (mine !== turn) return;
  const hyperbolic = status.geometry === "poincare";
  $("#disk-title").textContent = hyperbolic ? "Poincaré disk" : "Euclidean embeddings, scaled";
  $("#disk-about").textContent =
    `The ${count(nodes.length)} busiest nodes, projected from ${status.dim} dimensions`;
  drawDisk(nodes, node);
  drawNode(node, status, excuse);
}

function fail(error) {
  drawnFor = undefined;
  announce("Disconnected", "bad", error.status ? error.message : "Horocast is not answering.");
}

async function refresh() {
  status = await api("status");
  useCalendar(status);
  drawStatus();
  const shown = status.ready && hasForecaster();
  $("#graph").hidden = $("#finder").hidden = !shown;
  const version = JSON.stringify([shown, status.open_period, Math.floor(Date.now() / STALE_MS)]);
  if (version === drawnFor) return;
  drawnFor = version;
  summaries = shown ? (await api("periods")).periods : [];
  drawAccuracy();
  if (shown) await drawGraph();
}

async function poll() {
  if (!document.hidden || !status) await refresh().catch(fail);
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", () => drawGraph().catch(fail));
addEventListener("resize", () => status && drawAccuracy());
startSearch();
poll();
