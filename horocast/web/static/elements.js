// Building the page. Strings only ever become text nodes, so a name cannot be markup.

export const $ = (selector) => document.querySelector(selector);

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const LONGEST = 90;

// A long name keeps both ends and gains a checksum, so that two that differ look different.
export function shorten(name, most = LONGEST) {
  const letters = [...name];
  if (letters.length <= most) return name;
  const sum = letters.reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 1679609, 0);
  const ends = `${letters.slice(0, most / 2).join("")}…${letters.slice(-most / 3).join("")}`;
  return most < LONGEST ? ends : `${ends} (${sum.toString(36)})`;
}

export const muted = (...words) => html("span", { class: "muted" }, ...words);
export const text = (name) => html("bdi", { title: name }, shorten(name));
export const tag = (label, tone = "") => html("span", { class: `tag ${tone}` }, label);
export const relation = (name) => html("span", { class: "relation" }, text(name));
export const swatch = (colour, label) =>
  html("span", { class: `name ${colour}` }, html("i", { class: "dot" }), text(label));

const colours = new Map();

export function colour(type) {
  if (!colours.has(type)) colours.set(type, `t${Math.min(colours.size, 8)}`);
  return colours.get(type);
}

export const named = ({ node, type }) => swatch(colour(type), node);
export const address = ({ node, type }) => `#${new URLSearchParams({ name: node, type })}`;
export const link = (node, ...more) => html("a", { href: address(node) }, named(node), ...more);

export const end = (event, side) => ({ node: event[side], type: event[`${side}_type`] });

export const sentence = (event) =>
  html(
    "span",
    { class: "sentence" },
    link(end(event, "source")),
    relation(event.relation),
    link(end(event, "target")),
  );

// What to call the nodes at one end. Streams with no types have only "node".
export const noun = (type, side) => text(type && type !== "node" ? type : side);

// Replace what a box holds, and keep the keyboard's place in it.
export function redraw(box, ...children) {
  const fresh = html("div", {}, ...children).childNodes;
  const same = (child, n) => child.isEqualNode(box.childNodes[n]);
  if (fresh.length === box.childNodes.length && [...fresh].every(same)) return;
  const key = (element) =>
    JSON.stringify([element.closest("[data-key]")?.dataset.key, element.getAttribute("href")]);
  const held = box.contains(document.activeElement) && key(document.activeElement);
  box.replaceChildren(...fresh);
  if (!held) return;
  const again = [...box.querySelectorAll("a, button")].find((element) => key(element) === held);
  if (!again) box.tabIndex = -1;
  (again ?? box).focus({ preventScroll: true });
}

// Keeps the choice, and leaves an open list alone unless its options have changed.
export function offer(select, values, none) {
  const chosen = select.value;
  const options = values.map((value) => html("option", { value }, shorten(value, 30)));
  redraw(select, none && html("option", { value: "" }, none), options);
  if (values.includes(chosen)) select.value = chosen;
}

export const count = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const amount = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

export function percent(value) {
  if (value > 0 && value < 0.0005) return "<0.1%";
  if (value < 1 && value >= 0.995) return ">99%";
  return `${(100 * value).toFixed(value < 0.0995 ? 1 : 0)}%`;
}

let dates;

export function useCalendar({ interval, timezone }) {
  const day = { day: "numeric", month: "short" };
  const minute = { ...day, hour: "2-digit", minute: "2-digit" };
  const units = { s: { ...minute, second: "2-digit" }, m: minute, h: minute, d: day, w: day };
  const parts = units[interval.match(/[a-z]*$/)[0]] ?? { month: "short", year: "numeric" };
  const format = (more) => new Intl.DateTimeFormat("en-GB", { ...more, timeZone: timezone });
  dates = {
    short: format(parts),
    long: format({ ...parts, year: "numeric" }),
    exact: format({ ...minute, second: parts.second }),
  };
}

export const when = (time, length = "short") =>
  typeof time === "number" ? `step ${time}` : dates[length].format(new Date(time));

export function tip(event, ...lines) {
  const box = $("#tip");
  box.hidden = !lines.length;
  box.replaceChildren(...lines);
  box.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20))}px`;
  box.style.top = `${event.clientY + 14}px`;
}

export async function api(view, parameters = {}, seconds = 30) {
  // Not a relative address: fetch refuses one that would inherit a password from the page's.
  const page = location.origin + location.pathname;
  const url = new URL(`api/${view}?${new URLSearchParams(parameters)}`, page);
  let response, body;
  try {
    // A process that is frozen accepts the connection, and never replies.
    response = await fetch(url, { signal: AbortSignal.timeout(1000 * seconds) });
    body = await response.json();
  } catch {
    throw new Error("Horocast is not answering.");
  }
  if (!response.ok) throw Object.assign(new Error(body.error.message), { status: response.status });
  return body;
}
