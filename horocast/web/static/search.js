// Finding a node by its name.

import { $, api, count, link, muted, shorten } from "./elements.js";

const PAUSE_MS = 120;
const [input, list] = [$("#search"), $("#matches")];

let timer;
let listed; // the text whose matches are in the list
let picked = 0;

function open(q, ...rows) {
  listed = q;
  list.replaceChildren(...rows);
  list.hidden = !rows.length;
  input.setAttribute("aria-expanded", !list.hidden);
  pick(0);
}

function close() {
  clearTimeout(timer);
  open();
}

function pick(index) {
  const options = [...list.querySelectorAll("a")];
  picked = (index + options.length) % options.length || 0;
  options.forEach((option, n) => {
    Object.assign(option, { role: "option", id: `match-${n}`, ariaSelected: n === picked });
  });
  input.setAttribute("aria-activedescendant", options[picked]?.id ?? "");
}

async function search() {
  clearTimeout(timer);
  const q = input.value;
  let rows = [];
  try {
    const { nodes } = q ? await api("search", { q }) : { nodes: [] };
    rows = nodes.map((node) => link(node, muted(`${shorten(node.type)} · ${count(node.events)}`)));
    if (q && !nodes.length) rows = [muted("No node has such a name")];
  } catch (error) {
    rows = [muted(error.message)];
  }
  if (q === input.value && document.activeElement === input) open(q, ...rows);
}

async function choose() {
  if (listed !== input.value) await search();
  if (listed === input.value) list.querySelectorAll("a")[picked]?.click();
}

export function startSearch() {
  input.oninput = input.onfocus = () => {
    clearTimeout(timer);
    timer = setTimeout(search, PAUSE_MS);
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      pick(picked + step);
    } else if (event.key === "Enter" && !event.isComposing) choose();
    else if (event.key === "Escape") close();
  };
  document.addEventListener("click", (event) => event.target !== input && close());
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      input.select();
      input.focus();
    }
  });
}
