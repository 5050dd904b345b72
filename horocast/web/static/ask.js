// The box that asks any query.

import { answerTable } from "./answers.js";
import { $, api, html, muted, offer, redraw, when } from "./elements.js";

const LISTS = ["among", "exclude"];
const form = $("#ask form");

let asked;

export async function drawAnswer() {
  const mine = asked;
  if (!mine) return;
  let shown;
  try {
    const answer = await api("query", [...mine, ["explain", true]]);
    const asOf = answer.as_of !== null && `From the events up to ${when(answer.as_of, "exact")}`;
    shown = answerTable(answer, muted(asOf));
  } catch (error) {
    shown = html("p", { class: "bad forecast" }, error.message);
  }
  if (mine === asked) redraw($("#answer"), shown);
}

// Fill in the box and ask. Names are taken as they are, since they were not typed.
export function ask(query) {
  form.reset();
  for (const [name, value] of Object.entries(query)) form.elements[name].value = value;
  asked = Object.entries(query);
  $("#ask").scrollIntoView();
  form.elements.top.focus({ preventScroll: true });
  drawAnswer();
}

export function drawChoices({ relations, types, example }) {
  const { relation, source_type: sourceType, target_type: targetType } = form.elements;
  offer(relation, relations);
  for (const select of [sourceType, targetType]) offer(select, types, "the usual");
  form.elements.source.placeholder = example ? `such as ${example.source}` : "";
}

export function startAsking() {
  form.onsubmit = (event) => {
    event.preventDefault();
    asked = [...new FormData(form)]
      .flatMap(([name, value]) =>
        (LISTS.includes(name) ? value.split("\n") : [value]).map((each) => [name, each]),
      )
      .map(([name, value]) => [name, form.elements[name].options ? value : value.trim()])
      .filter(([, value]) => value);
    drawAnswer();
  };
}
