// Finding a node, and showing its forecasts, their reasons and its neighbours.

import {
  $, api, colour, count, counted, html, link, muted, named, percent, text, when,
} from "./elements.js";

function reason(event, forecast, candidate) {
  const asked = [
    [forecast.source ?? candidate.node, forecast.source_type ?? candidate.type],
    [forecast.target ?? candidate.node, forecast.target_type ?? candidate.type],
  ];
  const ends = [[event.source, event.source_type], [event.target, event.target_type]];
  const pair = JSON.stringify(asked) === JSON.stringify(ends);
  const whole = [event.source, event.relation, event.target];
  // Only what differs from the forecast link is spelled out.
  const shown = pair ? (event.relation === forecast.relation ? [] : [event.relation]) : whole;
  const date = when(event.period.start) + (event.count > 1 ? ` ×${count(event.count)}` : "");
  return html("span", { title: `${whole.join(" ")}, ${date}` }, shown.map(text), date);
}

function candidateRow(candidate, forecast) {
  const fill = html("i");
  fill.style.width = `${100 * candidate.probability}%`;
  const reasons = candidate.because.slice(0, candidate.new ? 1 : 3);
  return html(
    "div",
    { class: "candidate" },
    html("span", { class: "name" }, link(candidate), candidate.new && html("span", { class: "tag" }, "new")),
    html("span", { class: `bar ${colour(candidate.type)}` }, fill),
    html("span", { class: "figure", title: `score ${candidate.score}` }, percent(candidate.probability)),
    html("span", { class: "reasons" }, reasons.map((event) => reason(event, forecast, candidate))),
  );
}

function forecastTable(forecast) {
  const heading = html(
    "h4",
    {},
    muted("source" in forecast ? "Targets by" : "Sources by"),
    html("bdi", { class: "relation" }, forecast.relation),
  );
  const chance = html("span", { class: "muted figure" }, "Chance");
  // The API orders by score, and the bars show the probability.
  const candidates = forecast.candidates.toSorted((a, b) => b.probability - a.probability);
  return html(
    "div",
    { class: "forecast" },
    html("div", { class: "question" }, heading, chance, muted("Because of events on")),
    candidates.map((candidate) => candidateRow(candidate, forecast)),
  );
}

export function drawNode(node, status, excuse) {
  $("#nearby").hidden = !node;
  $("#node-name").replaceChildren(node ? named(node) : "");
  if (!node) {
    $("#node-about").textContent = "";
    return $("#forecasts").replaceChildren(muted(excuse));
  }
  const period = node.forecasts[0]?.period;
  const about = [node.type, counted(node.events, "event")];
  if (period) about.push(`forecast for ${when(period.start, "long")}`);
  $("#node-about").replaceChildren(text(about.join(" · ")));
  const none = status.model === "none" ? "There are no forecasts with --model none." : "No forecast.";
  $("#forecasts").replaceChildren(...(period ? node.forecasts.map(forecastTable) : [muted(none)]));
  $("#neighbours").replaceChildren(
    ...node.neighbours.map((near) =>
      link(near, html("span", { class: "muted figure" }, near.distance.toFixed(3))),
    ),
  );
}

export function startSearch() {
  const [input, list] = [$("#search"), $("#matches")];
  let timer;
  let picked = 0;

  function open(...rows) {
    list.replaceChildren(...rows);
    list.hidden = !rows.length;
    input.setAttribute("aria-expanded", !list.hidden);
    pick(0);
  }

  function pick(index) {
    const options = [...list.querySelectorAll("a")];
    picked = (index + options.length) % options.length || 0;
    options.forEach((option, n) => {
      option.role = "option";
      option.setAttribute("aria-selected", n === picked);
    });
  }

  async function search() {
    const q = input.value;
    let rows = [];
    try {
      const { nodes } = q ? await api("search", { q }) : { nodes: [] };
      rows = nodes.map((node) => link(node, muted(`${node.type} · ${count(node.events)}`)));
      if (q && !nodes.length) rows = [muted("No node has such a name")];
    } catch (error) {
      rows = [muted(error.message)];
    }
    if (q === input.value) open(...rows);
  }

  input.oninput = input.onfocus = () => {
    clearTimeout(timer);
    timer = setTimeout(search, 120);
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      pick(picked + step);
    } else if (event.key === "Enter") list.querySelectorAll("a")[picked]?.click();
    else if (event.key === "Escape") open();
  };
  document.addEventListener("click", (event) => event.target !== input && open());
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== input) {
      event.preventDefault();
      input.select();
      input.focus();
    }
  });
}
