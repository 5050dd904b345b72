// The latest odd events, and why they were odd.

import { oneIn } from "./answers.js";
import { $, html, muted, redraw, sentence, tag, text, when } from "./elements.js";

const REASONS = {
  burst: "one of a burst of new links",
  unusual_weight: "unusual weight",
  new_link: "a link never seen before",
  new_source: "a new source",
  new_target: "a new target",
  quiet_source: "a source that had gone quiet",
  rare_target: "a rare target",
};

function row(surprise) {
  const { id, time, source, target, weight, rarity, reasons } = surprise;
  const notes = [
    id !== undefined && tag(text(id), "warn"),
    weight !== undefined && tag(`weight ${weight.toLocaleString("en")}`),
    ...reasons.map((reason) => html("span", { class: "chip" }, REASONS[reason] ?? reason)),
    muted(`as odd as ${oneIn(rarity)}`),
  ];
  return html(
    "div",
    { class: "event", "data-key": JSON.stringify([time, source, target]) },
    sentence(surprise),
    muted(when(time, "exact")),
    html("span", { class: "reasons" }, notes),
  );
}

export function drawSurprises(surprises, { model, surprise_rate: rate }) {
  $("#odd").hidden = model !== "default" || !rate;
  const none = `None yet. About ${oneIn(rate)} events is listed, once enough have been seen.`;
  redraw($("#surprises"), surprises.length ? surprises.toReversed().map(row) : muted(none));
}
