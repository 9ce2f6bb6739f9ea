// Flows and wiring as diagrams. dagre places the boxes; they are buttons over an SVG of the lines.

import { html, nothing, render, svg } from "./vendor/lit-html.js";
import { Graph, layout } from "./vendor/dagre.js";
import { GRAPH_EDGES, GRAPH_NODES } from "./limits.js";
import { describeStep } from "./step-kinds.js";
import { STATES, Shown, icon } from "./ui.js";

/**
 * @typedef {object} Shape
 * @property {[id: string, group: string | null][]} nodes
 * @property {[id: string, group: string | null][]} groups
 * @property {[string, string][]} edges
 * @property {boolean} directed
 *
 * @typedef {object} Look
 * @property {string} title
 * @property {string} detail
 * @property {string} [state] Left out where nothing runs.
 * @property {string} [label] The state in words.
 * @property {string} [reason]
 * @property {() => void} [click]
 *
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 */

const NODE = { width: 148, height: 50 };
const MARGIN = 16;
const SMALLEST_SCALE = 0.8;

/** @type {WeakMap<Flow, Shape>} */
const shapes = new WeakMap();
/** @type {Map<string, ReturnType<typeof place>>} */
const layouts = new Map();
const shownInPreview = new Shown();

/**
 * @param {Flow} flow
 * @param {(step: string) => Partial<Look>} [step]
 * @param {(loop: string) => Partial<Look>} [loop]
 * @param {Shown} [shown]
 */
export function flowGraph(flow, step = () => ({}), loop = () => ({}), shown = shownInPreview) {
  if (!shapes.has(flow)) shapes.set(flow, shapeOf(flow));
  return diagram(
    /** @type {Shape} */ (shapes.get(flow)),
    (id) => ({ title: id, detail: describeStep(flow.steps[id]), ...step(id) }),
    (id) => ({ title: id, detail: `up to ${flow.loops[id].max_iterations} rounds`, ...loop(id) }),
    shown,
  );
}

/**
 * @param {string[]} ids
 * @param {[string, string][]} edges
 * @param {(id: string) => Look} look
 * @param {Shown} [shown]
 */
export function plainGraph(ids, edges, look, shown = shownInPreview) {
  const nodes = ids.map((id) => /** @type {[string, null]} */ ([id, null]));
  return diagram({ nodes, groups: [], edges, directed: false }, look, look, shown);
}

/** A line cannot end at a loop, so it goes to the steps that begin or end its body. @param {Flow} flow */
function shapeOf({ steps, loops }) {
  const items = [...Object.entries(steps), ...Object.entries(loops)];
  /** @type {(id: string, side: "first" | "last") => string[]} */
  const ends = (id, side) => {
    if (Object.hasOwn(steps, id)) return [id];
    const body = items.filter(([, item]) => item.loop === id);
    const needed = new Set(body.flatMap(([, item]) => item.depends_on));
    return body
      .filter(([name, item]) => (side === "first" ? !item.depends_on.length : !needed.has(name)))
      .flatMap(([name]) => ends(name, side));
  };
  const edges = (items.length > GRAPH_NODES ? [] : items).flatMap(([id, item]) =>
    item.depends_on
      .flatMap((before) => ends(before, "last"))
      .flatMap((from) => ends(id, "first").map((to) => [from, to])),
  );
  /** @param {Record<string, FlowItem>} some */
  const placed = (some) => Object.entries(some).map(([id, item]) => [id, item.loop]);
  return /** @type {Shape} */ ({
    nodes: placed(steps),
    groups: placed(loops),
    edges,
    directed: true,
  });
}

/** @type {(shape: Shape, node: (id: string) => Look, group: (id: string) => Look, shown: Shown) => unknown} */
function diagram(shape, node, group, shown) {
  if (shape.nodes.length + shape.groups.length > GRAPH_NODES || shape.edges.length > GRAPH_EDGES) {
    return html`<div class="tiles" tabindex="0">
        ${shape.nodes.slice(0, shown.count).map(([id]) => nodeView(node(id)))}
      </div>
      ${shown.more(shape.nodes.length)}`;
  }
  return html`<mob-fit class="graph" tabindex="0" role="group" aria-label="Diagram"
    .draw=${(/** @type {number} */ room) => picture(shape, node, group, room)}></mob-fit>`;
}

/** @type {(shape: Shape, node: (id: string) => Look, group: (id: string) => Look, room: number) => unknown} */
function picture(shape, node, group, room) {
  let placed = laidOut(shape, "LR");
  if (placed.width * SMALLEST_SCALE > room) {
    const upright = laidOut(shape, "TB");
    if (upright.width < placed.width) placed = upright;
  }
  const { width, height } = placed;
  const scale = Math.max(Math.min(room / width, 1), SMALLEST_SCALE);
  return html`<div class="canvas" .style=${`width:${width}px;height:${height}px;zoom:${scale}`}>
    ${shape.groups.map(([id], at) => {
      const { title, detail, state = "" } = group(id);
      return html`<div class="loop ${state}" .style=${position(placed.groups[at])}>
        <span>${icon("loop")}<b>${title}</b> ${detail}</span>
      </div>`;
    })}
    <svg width=${width} height=${height} aria-hidden="true">
      ${shape.edges.map(([from, to], at) => {
        const [before, after] = [node(from).state, node(to).state];
        const taken =
          shape.directed && before === "completed" && after !== "pending" && after !== "skipped";
        return svg`<path class=${taken ? after : ""} d=${placed.lines[at]} />`;
      })}
    </svg>
    ${placed.order.map((at) => nodeView(node(shape.nodes[at][0]), position(placed.nodes[at])))}
  </div>`;
}

/** @param {Box} box */
const position = ({ x, y, width, height }) =>
  `left:${x - width / 2}px;top:${y - height / 2}px;width:${width}px;height:${height}px`;

/** @type {(look: Look, style?: string) => unknown} */
function nodeView({ title, detail, state, label, reason, click }, style = "") {
  const text = html`<span><b>${title}</b><small>${detail}</small></span>`;
  if (!state) return html`<div class="node" title=${title} .style=${style}>${text}</div>`;
  const words = label ?? STATES[state];
  return html`<button class="node ${state}" .style=${style} aria-disabled=${!click} @click=${click}
    title="${title}: ${reason || words}">
    ${icon(state)}${text}<span class="unseen">${words}</span>
  </button>`;
}

/** @type {(shape: Shape, direction: "LR" | "TB") => ReturnType<typeof place>} */
function laidOut(shape, direction) {
  const key = JSON.stringify([shape, direction]);
  if (layouts.size > GRAPH_NODES) layouts.clear();
  if (!layouts.has(key)) layouts.set(key, place(shape, direction));
  return /** @type {ReturnType<typeof place>} */ (layouts.get(key));
}

/**
 * @param {Shape} shape
 * @param {"LR" | "TB"} direction
 */
function place({ nodes, groups, edges, directed }, direction) {
  // dagre keeps names in plain objects, so it gets numbers and never a pack's own.
  /** @type {(some: Shape["nodes"], prefix: string) => (id: string) => string} */
  const namer = (some, prefix) => (id) => prefix + some.findIndex(([other]) => other === id);
  const [nodeName, groupName] = [namer(nodes, "n"), namer(groups, "g")];
  const across = direction === "LR";
  const graph = new Graph({ compound: true });
  const gaps = groups.length
    ? { ranksep: 30, nodesep: 22 }
    : { ranksep: across ? 52 : 34, nodesep: 14 };
  graph.setGraph({ rankdir: direction, marginx: MARGIN, marginy: MARGIN + 4, ...gaps });
  for (const [id] of groups) graph.setNode(groupName(id), {});
  // It also puts the last that it is given first.
  for (const [id] of nodes.toReversed()) graph.setNode(nodeName(id), { ...NODE });
  for (const [id, around] of groups) if (around) graph.setParent(groupName(id), groupName(around));
  for (const [id, around] of nodes) if (around) graph.setParent(nodeName(id), groupName(around));
  for (const [from, to] of edges.toReversed()) graph.setEdge(nodeName(from), nodeName(to), {});
  layout(graph);
  makeRoomForLines(graph, across);

  const boxes = nodes.map(([id]) => graph.node(nodeName(id)));
  const along = across ? "x" : "y";
  const half = (across ? NODE.width : NODE.height) / 2;
  const lines = edges.map(([from, to]) => {
    const [start, end] = [graph.node(nodeName(from)), graph.node(nodeName(to))];
    const sign = Math.sign(end[along] - start[along]);
    const bends = graph.edge(nodeName(from), nodeName(to)).points.slice(1, -1);
    const points = [
      { ...start, [along]: start[along] + sign * half },
      ...(bends.length > 1 ? [bends[0], bends[bends.length - 1]] : []),
      { ...end, [along]: end[along] - sign * (half + (directed ? 7 : 0)) },
    ];
    return (
      curve(points, across) + (directed ? (across ? "h5m-4-4l4 4-4 4" : "v5m-4-4l4 4 4-4") : "")
    );
  });
  return {
    ...graph.graph(),
    nodes: boxes,
    groups: groups.map(([id]) => graph.node(groupName(id))),
    lines,
    // The keyboard goes through the boxes as the work does.
    order: [...boxes.keys()].sort((a, b) => boxes[a][along] - boxes[b][along]),
  };
}

/**
 * dagre sizes its picture for the boxes alone, and a line may pass outside them.
 * @type {(graph: Graph, across: boolean) => void}
 */
function makeRoomForLines(graph, across) {
  const side = across ? "y" : "x";
  const breadth = across ? "height" : "width";
  const bends = graph.edges().flatMap(({ v, w }) => graph.edge(v, w).points);
  const offsets = bends.map((bend) => bend[side]);
  const shift = MARGIN - Math.min(MARGIN, ...offsets);
  const size = graph.graph();
  size[breadth] = Math.max(size[breadth], ...offsets.map((offset) => offset + MARGIN)) + shift;
  for (const bend of bends) bend[side] += shift;
  for (const name of graph.nodes()) graph.node(name)[side] += shift;
}

/** @type {(points: {x: number, y: number}[], across: boolean) => string} */
function curve(points, across) {
  const parts = points.slice(1).map(({ x, y }, at) => {
    const from = points[at];
    const [midX, midY] = [(from.x + x) / 2, (from.y + y) / 2];
    return across
      ? `C${midX} ${from.y} ${midX} ${y} ${x} ${y}`
      : `C${from.x} ${midY} ${x} ${midY} ${x} ${y}`;
  });
  return `M${points[0].x} ${points[0].y}${parts.join("")}`;
}

/** Draws for the width that it is given. */
class MobFit extends HTMLElement {
  /** @type {(room: number) => unknown} */
  #draw = () => nothing;
  #room = 0;
  #observer = new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width || contentRect.width === this.#room) return;
    this.#room = contentRect.width;
    setTimeout(() => (this.draw = this.#draw)); // a first layout is worth a task of its own
  });

  /** @param {(room: number) => unknown} draw */
  set draw(draw) {
    this.#draw = draw;
    if (this.#room) render(draw(this.#room), this);
  }

  connectedCallback() {
    this.#observer.observe(this);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
  }
}

if (!customElements.get("mob-fit")) customElements.define("mob-fit", MobFit);
