// An answer as a table: its question in the stream's words, and each candidate with its reasons.

import {
  amount, colour, count, end, html, link, muted, noun, percent, relation, shorten, tag, text, when,
} from "./elements.js";

const chip = (...words) => html("span", { class: "chip" }, ...words);
const figure = (kind, ...words) => html("span", { class: `figure ${kind}` }, ...words);

export const oneIn = (rarity) => `1 in ${count(Number((1 / rarity).toPrecision(2)))}`;

function reason(event, answer, candidate) {
  const asked = ["source", "target"].every((side) => {
    const { node, type } = side in answer ? end(answer, side) : candidate;
    return node === event[side] && type === event[`${side}_type`];
  });
  const whole = [event.source, event.relation, event.target];
  // Only what differs from the forecast link is spelled out.
  const shown = asked ? (event.relation === answer.relation ? [] : [event.relation]) : whole;
  const date = when(event.period.start) + (event.count > 1 ? ` ×${count(event.count)}` : "");
  return chip(shown.flatMap((name) => [html("bdi", { title: name }, shorten(name, 30)), " "]), date);
}

function candidateRow(candidate, answer) {
  const fill = html("i");
  fill.style.width = `${100 * candidate.score}%`;
  const { because = [], expected_weight: weight, rank, rarity } = candidate;
  const notes = [
    weight !== undefined && tag(`expected weight ${amount(weight)}`),
    rank && tag(`rank ${amount(rank)}`),
    rarity && tag(rarity < 0.1 ? `odd: ${oneIn(rarity)}` : "not odd"),
    ...because.slice(0, candidate.new ? 1 : 3).map((event) => reason(event, answer, candidate)),
  ];
  return html(
    "div",
    { class: "candidate" },
    html("span", { class: "name" }, link(candidate), candidate.new && tag("new", "good")),
    html("span", { class: `bar ${colour(candidate.type)}` }, fill),
    figure("score", percent(candidate.score)),
    figure("probability", percent(candidate.probability)),
    html("span", { class: "reasons" }, notes),
  );
}

function question(answer) {
  const types = new Set(answer.candidates.map(({ type }) => type));
  const kind = (side) => noun(types.size === 1 && [...types][0], side);
  const [how, { source, target }] = [relation(answer.relation), answer];
  if (source && target) return ["How likely is ", text(source), " ", how, " ", text(target), "?"];
  if (source) return [text(source), " ", how, " which ", kind("target"), " next?"];
  return ["Which ", kind("source"), " ", how, " ", text(target), " next?"];
}

export function answerTable(answer, ...after) {
  const key = JSON.stringify([answer.source, answer.relation, answer.target]);
  const rest = answer.period ? `Before ${when(answer.period.end)}` : "In this period";
  const columns = html(
    "div",
    { class: "columns muted" },
    figure("", "Next"),
    figure("", rest),
    html("span", {}, "Because of events on"),
  );
  const rows = answer.candidates.map((candidate) => candidateRow(candidate, answer));
  return html(
    "div",
    { class: "forecast", "data-key": key },
    html("h4", {}, question(answer)),
    answer.cold_start && muted("That name has had no events, so this is what anyone would get."),
    rows.length ? [columns, ...rows] : html("p", {}, muted("No node fits.")),
    after,
  );
}
