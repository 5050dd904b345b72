// The Poincaré disk, with geodesics from the chosen node to those forecast for it.

import { $, address, colour, counted, muted, named, svg, swatch, tip } from "./elements.js";

const RADIUS = 250;
const LABELS = 9;
const TYPES_SHOWN = 9;

const at = ({ x, y }) => `${(RADIUS * x).toFixed(1)} ${(RADIUS * y).toFixed(1)}`;

// The arc through both points of the circle that meets the rim at right angles.
function geodesic(p, q) {
  const cross = p.x * q.y - p.y * q.x;
  if (Math.abs(cross) < 1e-4) return `M${at(p)}L${at(q)}`;
  const [a, b] = [p, q].map(({ x, y }) => (1 + x * x + y * y) / 2);
  const centre = Math.hypot(a * q.y - b * p.y, b * p.x - a * q.x) / Math.abs(cross);
  const radius = RADIUS * Math.sqrt(centre * centre - 1);
  return `M${at(p)}A${radius} ${radius} 0 0 ${cross > 0 ? 0 : 1} ${at(q)}`;
}

function backdrop() {
  const rim = (turn) => ({ x: Math.cos(2 * Math.PI * turn), y: Math.sin(2 * Math.PI * turn) });
  const arcs = [4, 8, 16, 32].flatMap((parts) =>
    Array.from({ length: parts }, (_, n) => geodesic(rim(n / parts), rim((n + 1) / parts))),
  );
  return [
    svg("circle", { class: "ball", r: RADIUS }),
    svg("path", { class: "rule", d: `${arcs.join("")}M-5 0H5M0-5V5` }),
  ];
}

function labels(nodes) {
  const placed = [];
  const clear = (p) => (q) => Math.abs(p.x - q.x) > 0.2 || Math.abs(p.y - q.y) > 0.06;
  for (const node of nodes) if (placed.length < LABELS && placed.every(clear(node))) placed.push(node);
  return placed.map(({ node, x, y }) => {
    const short = node.length > 18 ? `${node.slice(0, 17)}…` : node;
    return svg("text", { x: RADIUS * x, y: RADIUS * y - 10 }, short);
  });
}

export function drawDisk(nodes, chosen) {
  const most = Math.max(...nodes.map((node) => node.events), 1);
  const circle = (node, kind, least) =>
    svg("circle", {
      class: `${kind} ${colour(node.type)}`,
      cx: RADIUS * node.x,
      cy: RADIUS * node.y,
      r: least + 6 * Math.sqrt(node.events / most),
    });
  const points = nodes.map((node) => {
    const point = circle(node, "point", 1.3);
    const about = `${node.type} · ${counted(node.events, "event")}`;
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
    labels([centre, ...likely, ...nodes.slice(0, 50)].filter(Boolean)),
  );
  $("#disk").replaceChildren(...backdrop(), ...points.reverse(), marks);
  $("#disk").onpointerout = (event) => tip(event);
  const types = [...new Set(nodes.map((node) => node.type))].slice(0, TYPES_SHOWN);
  $("#disk-key").replaceChildren(...types.map((type) => swatch(colour(type), type)));
}
