// Polls the status, the chosen node and the surprises, and reads the rest when a period closes.

import { drawAnswer, drawChoices, startAsking } from "./ask.js";
import { drawChart } from "./charts.js";
import { drawDisk, startDisk } from "./disk.js";
import { $, api, noun, offer, redraw, sentence, tip, useCalendar } from "./elements.js";
import { drawNeighbours, drawNode } from "./node.js";
import { startSearch } from "./search.js";
import { drawFailure, drawStatus, hasForecaster } from "./status.js";
import { drawSurprises } from "./surprises.js";

const POLL_MS = 2000;
const STATUS_SECONDS = 5;
const STALE_MS = 60_000; // a forgotten node must leave the page without waiting for a boundary
const DISK_NODES = 1500;

let status; // undefined while disconnected
let heard;
let summaries;
let trouble; // why the graph could not be drawn
let start; // the node that the page opened on
let drawnFor;
let turn = 0;
let drawing = 0;

function drawIntro({ example }) {
  const [source, target] = ["source", "target"].map((end) => noun(example?.[`${end}_type`], end));
  const job =
    status.model === "none"
      ? ["It maps which nodes are alike."]
      : ["For each ", source, ", it forecasts which ", target, " comes next."];
  const seen = example ? ["events such as ", sentence(example), ". "] : ["who does what to whom. "];
  redraw($("#intro"), "Horocast learns from ", seen, job);
}

async function fetchNode(asked, more) {
  if (!asked.name) return { excuse: "No event has come yet." };
  try {
    return { node: await api("node", { ...asked, ...more }) };
  } catch (error) {
    if (![400, 404].includes(error.status)) throw error;
    if (asked.name === start?.name) start = undefined;
    return { excuse: error.message };
  }
}

async function drawGraph() {
  const [mine, now] = [++turn, status];
  const ofType = $("#of-type").value;
  const minute = Math.floor(Date.now() / STALE_MS);
  const version = JSON.stringify([now.open_period, minute, location.hash, ofType]);
  const whole = version !== drawnFor || !start;
  if (whole) {
    const [overview, { periods }] = await Promise.all([api("overview"), api("periods")]);
    if (mine !== turn) return;
    summaries = periods;
    start ??= overview.start && { name: overview.start.node, type: overview.start.type };
    drawStatus(now, summaries, trouble);
    drawIntro(overview);
    drawChoices(overview);
    offer($("#of-type"), overview.types, "any");
    drawChart(summaries, now.model !== "none");
    drawAnswer();
  }
  const named = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const asked = named.name ? named : { ...start };
  const near = whole ? ofType && { of_type: ofType } : { neighbours: 0 };
  const [{ node, excuse }, { surprises }, disk] = await Promise.all([
    fetchNode(asked, near),
    api("surprises"),
    whole && api("disk", { ...asked, limit: DISK_NODES }),
  ]);
  if (mine !== turn) return;
  drawNode(node, now, excuse);
  drawSurprises(surprises, now);
  if (!whole) return;
  if (node) drawNeighbours(node);
  drawDisk(disk.nodes, node, now);
  drawnFor = version;
}

async function refreshGraph() {
  if (!status || $("#graph").hidden) return;
  drawing += 1;
  try {
    await drawGraph();
    trouble = undefined;
  } catch (error) {
    [trouble, drawnFor] = [error.message, undefined];
  }
  drawing -= 1;
}

async function refresh() {
  try {
    status = await api("status", {}, STATUS_SECONDS);
  } catch (error) {
    status = summaries = drawnFor = undefined;
    turn += 1;
    return drawFailure(error, heard);
  }
  heard = new Date();
  useCalendar(status);
  drawStatus(status, summaries, trouble);
  $("#graph").hidden = $("#finder").hidden = !(status.ready && hasForecaster(status));
  $("#ask").hidden = status.model === "none";
  // Not awaited: a slow search must not delay the news that the service has gone.
  if (!drawing) refreshGraph();
}

async function poll() {
  try {
    if (!document.hidden || !heard) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

function showNode() {
  const { top } = $("#node").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $("#node").scrollIntoView();
  $("#node").focus({ preventScroll: true });
}

addEventListener("hashchange", () => refreshGraph().then(showNode));
addEventListener("resize", () => status && summaries && drawChart(summaries, status.model !== "none"));
for (const kind of ["pointerdown", "scroll"]) addEventListener(kind, (event) => tip(event), true);
document.addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) showNode(); // the address will not change
});
$("#of-type").onchange = refreshGraph;
startSearch();
startAsking();
startDisk();
poll();
