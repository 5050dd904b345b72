// Accuracy by period, and the throughput's sparkline.

import { $, count, counted, muted, svg, swatch, tip, when } from "./elements.js";

const path = (points) => `M${points.map((point) => point.map((v) => v.toFixed(1))).join("L")}`;

function scale(low, high, from, to) {
  return (value) => (high > low ? from + ((value - low) / (high - low)) * (to - from) : to);
}

function ticks(most) {
  const size = 10 ** Math.floor(Math.log10(most / 5));
  const step = size * [1, 2, 5, 10].find((times) => times * size >= most / 5);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

const start = ({ period }) =>
  typeof period.start === "number" ? period.start : Date.parse(period.start);

// Periods that follow one another, as lists of their indices. No line crosses a gap in time.
function runs(rows) {
  const found = [];
  rows.forEach((row, index) => {
    if (rows[index - 1]?.period.end !== row.period.start) found.push([]);
    found.at(-1).push(index);
  });
  return found;
}

export function drawChart(summaries, accuracy) {
  const series = accuracy
    ? [["mrr", "model", "Horocast"], ["baseline_mrr", "baseline", "Baseline"]]
    : [["events", "model", "Events"]];
  const chart = $("#chart");
  const rows = summaries.filter((row) => row[series[0][0]] !== null);
  $("#chart-title").textContent = accuracy ? "Ranking score by period" : "Events by period";
  $("#chart-about").hidden = !accuracy;
  $("#chart-key").replaceChildren(...series.map(([, colour, label]) => swatch(colour, label)));
  chart.onpointermove = chart.onpointerdown = null;
  if (!rows.length) {
    const middle = { x: "50%", y: "50%", "text-anchor": "middle" };
    return chart.replaceChildren(svg("text", middle, "No period has been scored yet"));
  }

  const values = rows.flatMap((row) => series.map(([key]) => row[key]));
  const levels = ticks(Math.max(...values, accuracy ? 0.05 : 5));
  const level = (value) => (accuracy ? String(+value.toFixed(2)) : count(value));
  const left = 12 + 7 * Math.max(...levels.map((value) => level(value).length));
  const [right, bottom] = [chart.clientWidth - 6, chart.clientHeight - 22];
  const across = rows.map(start).map(scale(start(rows[0]), start(rows.at(-1)), left, right));
  const x = (index) => across[index];
  const y = scale(0, levels.at(-1), bottom, 8);
  const lines = series.map(([key]) => rows.map((row, index) => [x(index), y(row[key])]));
  const floor = lines[1] ?? across.map((place) => [place, bottom]);
  const stretches = runs(rows).map((run) => (line) => run.map((index) => line[index]));
  const alone = runs(rows).filter((run) => run.length === 1).flat();
  let labelled = -Infinity;
  const cursor = svg("g");
  const point = (index) => (line, n) =>
    svg("circle", { class: `point ${series[n][1]}`, cx: x(index), cy: line[index][1], r: 3.5 });

  chart.replaceChildren(
    ...levels.flatMap((value) => [
      svg("path", { class: "rule", d: path([[left, y(value)], [right, y(value)]]) }),
      svg("text", { x: left - 9, y: y(value) + 4, "text-anchor": "end" }, level(value)),
    ]),
    ...rows.flatMap((row, index) => {
      if (x(index) - labelled < 140) return [];
      labelled = x(index);
      const anchor = x(index) > right - 40 ? "end" : index ? "middle" : "start";
      const place = { x: x(index), y: bottom + 19, "text-anchor": anchor };
      return svg("text", place, when(row.period.start));
    }),
    ...stretches.flatMap((of) => [
      svg("path", { class: "area", d: path([...of(lines[0]), ...of(floor).reverse()]) }),
      ...lines.map((line, n) => svg("path", { class: `trace ${series[n][1]}`, d: path(of(line)) })),
    ]),
    ...[...alone, rows.length - 1].flatMap((index) => lines.map(point(index))),
    cursor,
  );
  chart.onpointermove = chart.onpointerdown = (event) => {
    const pointer = event.clientX - chart.getBoundingClientRect().left;
    const gaps = across.map((place) => Math.abs(place - pointer));
    const index = gaps.indexOf(Math.min(...gaps));
    const row = rows[index];
    const rule = svg("path", { class: "rule", d: path([[x(index), 8], [x(index), bottom]]) });
    cursor.replaceChildren(rule, ...lines.map(point(index)));
    const scores = accuracy ? series : [];
    tip(
      event,
      muted(`${when(row.period.start, "long")} · ${counted(row.events, "event")}`),
      ...scores.map(([key, colour, label]) => swatch(colour, `${row[key].toFixed(3)} ${label}`)),
    );
  };
  chart.onpointerleave = (event) => {
    if (event.pointerType === "touch") return; // a finger leaves as soon as it has tapped
    cursor.replaceChildren();
    tip(event);
  };
}

export function drawSparkline(box, values) {
  if (values.length < 2) return box.replaceChildren();
  const x = scale(0, values.length - 1, 0, box.clientWidth);
  const y = scale(0, Math.max(...values, 1), box.clientHeight, 0);
  const line = values.map((value, index) => [x(index), y(value)]);
  box.replaceChildren(
    svg("path", { class: "area", d: path([[0, y(0)], ...line, [box.clientWidth, y(0)]]) }),
    svg("path", { class: "trace model", d: path(line) }),
  );
}
