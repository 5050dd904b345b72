// The Poincaré disk, with geodesics from the chosen node to those forecast for it.

import { $, address, colour, count, counted, muted, named, shorten, svg, swatch, tip } from "./elements.js";

const RADIUS = 250;
const LABELS = 9;
const TYPES_SHOWN = 9;
const MOST_ZOOM = 500;

let shown = { nodes: [] };
let moved; // the view that the user chose, if any
let view; // the centre in the disk, and the zoom

function fitted(nodes) {
  if (nodes.length < 2) return { x: 0, y: 0, zoom: 1 };
  const [xs, ys] = ["x", "y"].map((axis) => nodes.map((node) => node[axis]));
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const reach = Math.max(Math.max(...xs) - middle(xs), Math.max(...ys) - middle(ys));
  return { x: middle(xs), y: middle(ys), zoom: Math.min(0.86 / reach, MOST_ZOOM) };
}

const place = ({ x, y }) => [x - view.x, y - view.y].map((value) => RADIUS * view.zoom * value);
const at = (point) => place(point).map((value) => value.toFixed(1)).join(" ");

// The arc through both points of the circle that meets the rim at right angles.
function geodesic(p, q) {
  const cross = p.x * q.y - p.y * q.x;
  if (Math.abs(cross) < 1e-4) return `M${at(p)}L${at(q)}`;
  const [a, b] = [p, q].map(({ x, y }) => (1 + x * x + y * y) / 2);
  const centre = Math.hypot(a * q.y - b * p.y, b * p.x - a * q.x) / Math.abs(cross);
  const radius = RADIUS * view.zoom * Math.sqrt(centre * centre - 1);
  return `M${at(p)}A${radius} ${radius} 0 0 ${cross > 0 ? 0 : 1} ${at(q)}`;
}

function backdrop() {
  const rim = (turn) => ({ x: Math.cos(2 * Math.PI * turn), y: Math.sin(2 * Math.PI * turn) });
  const arcs = [4, 8, 16, 32].flatMap((parts) =>
    Array.from({ length: parts }, (_, n) => geodesic(rim(n / parts), rim((n + 1) / parts))),
  );
  const [cx, cy] = place({ x: 0, y: 0 });
  return [
    svg("circle", { class: "ball", cx, cy, r: RADIUS * view.zoom }),
    svg("path", { class: "rule", d: `${arcs.join("")}M${cx - 5} ${cy}h10m-5-5v10` }),
  ];
}

function labels(nodes) {
  const size = (11 * 2 * RADIUS) / ($("#disk").clientWidth || RADIUS); // 11 px on any screen
  $("#disk").style.setProperty("--label", `${size}px`);
  const placed = [];
  for (const node of nodes) {
    const name = shorten(node.node, 18);
    const [[x, y], half] = [place(node), 0.35 * size * (name.length + 1)];
    const clear = (q) => Math.abs(x - q.x) > half + q.half || Math.abs(y - q.y) > 1.6 * size;
    const inside = Math.max(Math.abs(x), Math.abs(y)) < RADIUS - size;
    if (inside && placed.every(clear)) placed.push({ node, name, x, y, half });
    if (placed.length === LABELS) break;
  }
  return placed.map(({ node, name, x, y, half }) => {
    const across = Math.min(Math.max(x, half - RADIUS), RADIUS - half);
    const label = svg("text", { x: across, y: y - 10 }, name);
    label.onclick = () => {
      location.hash = address(node);
      look({ ...node, zoom: Math.max(view.zoom, 2 * fitted(shown.nodes).zoom) });
    };
    return label;
  });
}

function paint() {
  const { nodes, chosen } = shown;
  view = moved ?? fitted(nodes);
  const most = Math.max(...nodes.map((node) => node.events), 1);
  const circle = (node, kind, least) => {
    const [cx, cy] = place(node);
    const r = least + 6 * Math.sqrt(node.events / most);
    return svg("circle", { class: `${kind} ${colour(node.type)}`, cx, cy, r });
  };
  const points = nodes.map((node) => {
    const point = circle(node, "point", 1.6);
    const about = `${shorten(node.type)} · ${counted(node.events, "event")}`;
    point.onpointermove = (event) => tip(event, named(node), muted(about));
    point.onclick = () => (location.hash = address(node));
    return point;
  });

  const places = new Map(nodes.map((node) => [address(node), node]));
  const centre = chosen && places.get(address(chosen));
  const likely = (centre ? (chosen.forecasts[0]?.candidates ?? []) : [])
    .map((candidate) => ({ ...candidate, ...places.get(address(candidate)) }))
    .filter((candidate) => "x" in candidate);
  const marks = svg(
    "g",
    { class: "marks" },
    likely.map((to) =>
      svg("path", { class: "link", d: geodesic(centre, to), "stroke-width": 0.7 + 3 * to.score }),
    ),
    centre && circle(centre, "chosen", 4),
    labels([centre, ...likely, ...nodes].filter(Boolean)),
  );
  $("#disk").replaceChildren(...backdrop(), ...points.reverse(), marks);
  $("#disk").classList.toggle("zoomed", Boolean(moved));
}

function look(wanted) {
  moved = wanted && { ...wanted, zoom: Math.min(Math.max(wanted.zoom, 1), MOST_ZOOM) };
  paint();
}

export function drawDisk(nodes, chosen, { geometry, dim }) {
  shown = { nodes, chosen };
  paint();
  const types = [...new Set(nodes.map((node) => node.type))].slice(0, TYPES_SHOWN);
  $("#disk-key").replaceChildren(...types.map((type) => swatch(colour(type), type)));
  const space = geometry === "poincare" ? "a Poincaré disk" : "a plane";
  $("#disk-about").textContent = nodes.length
    ? `Nodes with similar events lie close together, and lines lead to the chosen one's forecast. ` +
      `These are the ${count(nodes.length)} busiest, flattened from ${dim} dimensions to ${space}.`
    : "Nodes appear here once their first period has closed.";
}

export function startDisk() {
  const disk = $("#disk");
  let held;
  disk.onpointerout = (event) => tip(event);
  disk.onpointerdown = (event) => (held = moved && { event, view });
  disk.onpointermove = (event) => {
    if (!(held && event.buttons)) return;
    const [dx, dy] = ["clientX", "clientY"].map((axis) => event[axis] - held.event[axis]);
    if (!disk.hasPointerCapture(event.pointerId) && Math.hypot(dx, dy) < 5) return; // a click
    disk.setPointerCapture(event.pointerId);
    const pixel = 2 / (disk.clientWidth * view.zoom);
    look({ ...view, x: held.view.x - dx * pixel, y: held.view.y - dy * pixel });
  };
  // A pinch comes as a wheel with Ctrl. A plain wheel still scrolls the page.
  disk.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    look({ ...view, zoom: view.zoom * 2 ** (-event.deltaY / 200) });
  };
  for (const button of $("#zoom").children) {
    button.onclick = () => look(+button.value ? { ...view, zoom: view.zoom * button.value } : null);
  }
}
