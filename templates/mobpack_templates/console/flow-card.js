// How a run's work is laid out: its flow with the progress of each map, or else its wiring.

import { html, nothing } from "./vendor/lit-html.js";
import { flowGraph, plainGraph } from "./graph.js";
import { GRAPH_NODES, ROWS } from "./limits.js";
import { stateOf } from "./progress.js";
import { memberState, showMember } from "./roster.js";
import { describeStep } from "./step-kinds.js";
import { exact } from "./ui.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */
/** @typedef {import("./steps.js").Items} Items */

/** @type {(app: App, watch: Watch) => unknown} */
export function flowCard(app, watch) {
  const { flow, steps } = watch.steps;
  if ((!flow && !steps.size) || !watch.seesWork) return nothing;
  const total = Object.keys(flow?.steps ?? {}).length;
  const step = (/** @type {string} */ id) => stepLook(app, watch, id);
  /** @param {string} id */
  const loop = (id) => {
    const now = watch.steps.loop(id);
    if (!now) return {};
    return { state: now.state, detail: `round ${now.rounds} of ${flow?.loops[id].max_iterations}` };
  };
  const maps = [...steps.keys()].filter((id) => watch.steps.step(id)?.items).slice(0, ROWS);
  return html`<section class="card" aria-labelledby="flow">
    <header>
      <h2 id="flow">Flow</h2>
      <span>${flow?.description || watch.run.flow_id}</span>
      ${total > GRAPH_NODES ? html`<small>${steps.size} of ${total} steps begun</small>` : nothing}
    </header>
    ${
      flow
        ? flowGraph(flow, step, loop, watch.shownSteps)
        : plainGraph([...steps.keys()], [], step, watch.shownSteps)
    }
    ${maps.length ? html`<div class="maps">${maps.map((id) => mapProgress(watch, id))}</div>` : nothing}
  </section>`;
}

/** @type {(app: App, watch: Watch, id: string) => import("./graph.js").Look} */
function stepLook(app, watch, id) {
  const { targets, reason, items } = watch.steps.step(id) ?? {};
  const asked = [...(targets?.keys() ?? [])];
  const working = asked.filter((identity) => !targets?.get(identity));
  const info = watch.steps.flow?.steps[id];
  let detail = info ? describeStep(info) : (watch.members.get(asked[0])?.profile ?? "");
  if (items) detail = progressOf(items);
  else if (asked.length > 1) detail += ` · ${asked.length - working.length}/${asked.length}`;
  const shown = working[0] ?? asked[0];
  return {
    title: id,
    detail,
    state: stateOf(watch, id),
    reason,
    click: shown ? () => showMember(app, watch, shown) : undefined,
  };
}

/** @param {Items} items */
const progressOf = ({ done, count }) => `${exact(done)} of ${exact(count)}`;

/** @type {(watch: Watch, id: string) => unknown} */
function mapProgress(watch, id) {
  const { state, items } = watch.steps.step(id) ?? {};
  if (!items) return nothing;
  const { failures, done, count } = items;
  const named = [...failures.keys()].sort((a, b) => a - b).slice(0, watch.shownFailures.count);
  return html`<div class=${state}>
    <p><b>${id}</b> <span>${progressOf(items)}${failures.size ? `, ${exact(failures.size)} failed` : ""}</span></p>
    <progress aria-label="Items of ${id}" max=${count || 1} value=${count ? done : 1}></progress>
    ${
      failures.size
        ? html`<ul aria-label="Failed items of ${id}" tabindex="0">
            ${named.map((index) => html`<li><b>Item ${index}:</b> ${failures.get(index)}</li>`)}
          </ul>
          ${watch.shownFailures.more(failures.size)}`
        : nothing
    }
  </div>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
export function wiringCard(app, watch) {
  const members = [...watch.members.values()].filter((member) => member.state !== "retired");
  if (members.length > GRAPH_NODES) return nothing;
  const ids = members.map((member) => member.identity);
  ids.sort((a, b) => Number(b === watch.lead) - Number(a === watch.lead));
  const edges = members.flatMap(({ identity, wired_to }) =>
    wired_to
      .filter((peer) => ids.indexOf(peer) > ids.indexOf(identity))
      .map((peer) => /** @type {[string, string]} */ ([identity, peer])),
  );
  if (!edges.length) return nothing;
  /** @param {string} identity */
  const look = (identity) => {
    const { state, label } = memberState(
      watch,
      /** @type {Member} */ (watch.members.get(identity)),
    );
    const click = () => showMember(app, watch, identity);
    return { title: watch.nameOf(identity), detail: label, state, label: "", click };
  };
  return html`<section class="card" aria-labelledby="wiring">
    <header><h2 id="wiring">Who talks to whom</h2></header>
    ${plainGraph(ids, edges, look)}
  </section>`;
}
