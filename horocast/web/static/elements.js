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

export const muted = (text) => html("span", { class: "muted" }, text);
export const text = (name) => html("bdi", { title: name }, name);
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

export const count = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (value) => `${(100 * value).toFixed(value < 0.0995 ? 1 : 0)}%`;

let dates;

export function useCalendar({ interval, timezone }) {
  const day = { day: "numeric", month: "short" };
  const minute = { ...day, hour: "2-digit", minute: "2-digit" };
  const units = { s: { ...minute, second: "2-digit" }, m: minute, h: minute, d: day, w: day };
  const parts = units[interval.match(/[a-z]*$/)[0]] ?? { month: "short", year: "numeric" };
  const format = (more) => new Intl.DateTimeFormat("en-GB", { ...more, timeZone: timezone });
  dates = { short: format(parts), long: format({ ...parts, year: "numeric" }) };
}

export const when = (time, length = "short") =>
  typeof time === "number" ? `step ${time}` : dates[length].format(new Date(time));

export function tip(event, ...lines) {
  const box = $("#tip");
  box.hidden = !lines.length;
  box.replaceChildren(...lines);
  box.style.left = `${Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20)}px`;
  box.style.top = `${event.clientY + 14}px`;
}

export async function api(view, parameters = {}) {
  // Not a relative address: fetch refuses one that would inherit a password from the page's.
  const page = location.origin + location.pathname;
  const response = await fetch(new URL(`api/${view}?${new URLSearchParams(parameters)}`, page));
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error.message), { status: response.status });
  return body;
}
