// The chosen node: its forecasts, its recent events and its neighbours.

import { answerTable } from "./answers.js";
import { ask } from "./ask.js";
import {
  $, count, counted, html, link, muted, named, redraw, relation, sentence, shorten, text, when,
} from "./elements.js";

const TOP = 5;
const MORE = 50;
const QUERY = ["source", "source_type", "relation", "target", "target_type"];

function button(query, ...label) {
  const element = html("button", { "data-key": JSON.stringify(query) }, ...label);
  element.onclick = () => ask(query);
  return element;
}

function forecast(answer) {
  const query = QUERY.filter((name) => name in answer).map((name) => [name, answer[name]]);
  const more = button({ ...Object.fromEntries(query), top: MORE }, "More candidates");
  return answerTable(answer, answer.candidates.length >= TOP && more);
}

function pastEvent(event) {
  const times = event.count > 1 ? ` ×${count(event.count)}` : "";
  const key = JSON.stringify([event.source, event.relation, event.target, event.period.start]);
  const date = muted(when(event.period.start) + times);
  return html("div", { class: "event", "data-key": key }, sentence(event), date);
}

export function drawNode(node, status, excuse) {
  const { forecasts = [], more_queries: more = [], recent_events: past = [] } = node ?? {};
  document.title = node ? `${shorten(node.node, 40)} · Horocast` : "Horocast";
  $("#nearby").hidden = !node;
  $("#chances").hidden = !forecasts.length;
  $("#past").hidden = !past.length;
  redraw($("#node-name"), node && named(node));
  const asOf = forecasts[0]?.as_of;
  const about = node ? [text(node.type), ` · ${counted(node.events, "event")}`] : [];
  redraw($("#node-about"), about, asOf !== undefined && ` · as of ${when(asOf, "exact")}`);

  const none = status.model === "none" ? "There are no forecasts with --model none." : "No forecast.";
  redraw($("#forecasts"), forecasts.length ? forecasts.map(forecast) : muted(node ? none : excuse));
  const others = more.map((query) =>
    button(query, relation(query.relation), "source" in query ? " from it" : " to it"),
  );
  const said = `It also has events in ${counted(more.length, "other relation")}:`;
  redraw($("#more"), more.length > 0 && html("p", { class: "forecast muted" }, said), others);
  redraw($("#recent"), past.map(pastEvent));
}

export function drawNeighbours({ neighbours, vector }) {
  const rows = neighbours.map((near) =>
    link(near, html("span", { class: "muted figure" }, near.distance.toFixed(3))),
  );
  const none = vector ? "There is no other such node." : "They come when this period closes.";
  redraw($("#neighbours"), rows.length ? rows : muted(none));
}
