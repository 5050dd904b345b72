// The service's state, and the tiles. None shows a figure that it cannot vouch for.

import { drawSparkline } from "./charts.js";
import { $, count, counted, html, percent, when } from "./elements.js";

const BASELINES = { recurrence: "repeating the past", trending: "what is trending" };

export const hasForecaster = ({ roles }) => roles.some(({ role }) => role === "forecaster");

function tile(name, figure, ...note) {
  $(`#${name} b`).textContent = figure;
  $(`#${name} p`).replaceChildren(...note);
}

function blank(why) {
  for (const name of ["hits", "mrr", "rate", "lag"]) tile(name, "–", why);
  drawSparkline($("#rate svg"), []);
}

function announce(state, tone, notice = "") {
  // Screen readers say these again whenever they are set.
  if ($("#state").textContent !== state) $("#state").textContent = state;
  if ($("#notice").textContent !== notice) $("#notice").textContent = notice;
  $("#state").className = tone;
  $("#notice").hidden = !notice;
}

export function drawFailure(error, heard) {
  const since = heard ? ` What is below is as it stood at ${heard.toLocaleTimeString()}.` : "";
  announce("Disconnected", "bad", error.message + since);
  blank("not known while disconnected");
}

function drawAccuracy(status, summaries) {
  const last = summaries?.findLast((summary) => summary.mrr !== null);
  if (!last) {
    let why = summaries ? "nothing scored yet" : "loading";
    if (status.model === "none") why = "no forecasts with --model none";
    for (const name of ["mrr", "hits"]) tile(name, "–", hasForecaster(status) ? why : "no forecaster here");
    return;
  }
  const lead = last.mrr - last.baseline_mrr;
  const signed = `${lead < 0 ? "−" : "+"}${Math.abs(lead).toFixed(3)}`;
  const change = html("strong", { class: lead < 0 ? "warn" : "good" }, signed);
  const baseline = BASELINES[last.baseline ?? "recurrence"];
  tile("mrr", last.mrr.toFixed(3), change, ` on ${baseline}, at ${last.baseline_mrr.toFixed(3)}`);
  const scored = `${counted(last.scored, "event")} on ${when(last.period.start)}`;
  tile("hits", percent(last.hits_at_10), `of ${scored}; ${percent(last.hits_at_1)} at the first`);
}

function drawFlow({ roles, events, events_per_second: rates, rejected, held }) {
  const total = [events === null ? "counted by intake and the embedder" : `${count(events)} in all`];
  if (rejected) total.push(`${count(rejected)} rejected`);
  tile("rate", rates.length ? count(rates.at(-1)) : "–", total.join(", "));
  drawSparkline($("#rate svg"), rates);
  const [slowest] = roles.filter(({ lag }) => lag !== null).sort((a, b) => b.lag - a.lag);
  const idle = roles.find(({ lag }) => lag === null);
  let note = held ? `${counted(held, "event")} held for a later time` : "caught up";
  if (idle) note = `the ${idle.role} is not reading yet`;
  if (slowest?.lag) note = `furthest behind: ${slowest.role}`;
  tile("lag", slowest ? count(slowest.lag) : "–", note);
}

export function drawStatus(status, summaries, trouble) {
  const names = status.roles.map(({ role }) => role).join(", ");
  const elsewhere = `This process runs: ${names}. Accuracy and nodes are on the forecaster's page.`;
  if (status.faults.length) announce("Unhealthy", "bad", status.faults.join("; "));
  else if (!status.ready) announce("Starting", "warn", "Horocast is restoring its state.");
  else if (status.warning) announce("Check event time", "warn", `Warning: ${status.warning}.`);
  else if (trouble) announce("Not up to date", "warn", `The graph could not be read: ${trouble}`);
  else announce("Live", "good", hasForecaster(status) ? "" : elsewhere);

  const about = [`periods of ${status.interval}`, `${status.model} model`];
  if (status.ready && status.nodes !== null) about.unshift(counted(status.nodes, "node"));
  if (status.open_period) about.unshift(`Now in ${when(status.open_period.start, "long")}`);
  $("#about").textContent = about.join(" · ");

  if (!status.ready) return blank("not known until it has started");
  drawAccuracy(status, summaries);
  drawFlow(status);
}
