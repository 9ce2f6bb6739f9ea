// How far a flow has come, in plain words, and its answer while that is being written.

import { html, nothing } from "./vendor/lit-html.js";
import { STATES, counted, exact, icon, inWords, isInterrupted } from "./ui.js";
import { cutOffReply } from "./unfinished.js";
import { markdown } from "./values.js";

/** @import { Watch } from "./watch.js" */
/** @import { Step } from "./steps.js" */

const LOOKS_LIKE_JSON = /^\s*(```json|[[{])/;

/** @param {Watch} watch */
export function progressCard(watch) {
  const { flow, steps } = watch.steps;
  const ids = flow ? Object.keys(flow.steps) : [...steps.keys()];
  if (!ids.length || !watch.seesWork || watch.run.status === "completed") return nothing;
  const done = ids.filter((id) => stateOf(watch, id) === "completed").length;
  return html`<section class="card" aria-labelledby="progress">
    <header><h2 id="progress">Progress</h2><span>${done} of ${counted(ids.length, "step")} done</span></header>
    <ol class="progress">${ids.slice(0, watch.shownSteps.count).map((id) => stepRow(watch, id))}</ol>
    ${watch.shownSteps.more(ids.length)}
  </section>`;
}

/** @type {(watch: Watch, id: string) => string} */
export function stateOf(watch, id) {
  const step = watch.steps.step(id);
  if (!step) return Object.hasOwn(watch.run.outputs, id) ? "completed" : watch.hasEvents ? "pending" : "unfinished";
  if (step.state !== "running") return step.state;
  // A step that has no members asks in its own name.
  const askers = step.targets.size ? workersOn(step) : [id];
  return askers.map((who) => watch.waitOf(who)).find(Boolean) ?? "running";
}

/** @param {Step} step */
const workersOn = ({ targets }) => [...targets.keys()].filter((identity) => !targets.get(identity));

/** @type {(watch: Watch, id: string) => unknown} */
function stepRow(watch, id) {
  const known = stateOf(watch, id);
  const state = known === "running" && isInterrupted(watch.run) ? "interrupted" : known;
  const items = watch.steps.step(id)?.items;
  const loopId = watch.steps.flow?.steps[id].loop;
  const rounds = loopId ? watch.steps.loop(loopId)?.rounds : 0;
  const words = [
    wordsFor(watch, id, state),
    items && `${exact(items.done)} of ${exact(items.count)}`,
    items?.failures.size && `${exact(items.failures.size)} failed`,
    Number(rounds) > 1 && `round ${rounds}`,
  ];
  return html`<li class=${state}>
    ${icon(state)}<b>${inWords(id)}</b><span>${words.filter(Boolean).join(" · ")}</span>
    ${
      items && state === "running"
        ? html`<progress aria-label=${inWords(id)} max=${items.count || 1} value=${items.done}></progress>`
        : nothing
    }
  </li>`;
}

/** @type {(watch: Watch, id: string, state: string) => string} */
function wordsFor(watch, id, state) {
  const role = watch.steps.flow?.steps[id].role;
  if (state === "running") return role ? `${inWords(role)} is working` : "Working";
  return state === "completed" ? "Done" : STATES[state];
}

/** @param {Watch} watch */
export function answerSoFar(watch) {
  const step = watch.steps.step(watch.steps.resultStep ?? "");
  if (watch.run.ended_at || step?.state !== "running" || step.items || step.targets.size !== 1) return nothing;
  const conversation = watch.conversation([...step.targets.keys()][0]);
  const { text, cutOff } = conversation;
  if (!(text || cutOff) || LOOKS_LIKE_JSON.test(text || cutOff)) return nothing;
  return html`<section class="card" aria-labelledby="so-far">
    <header><h2 id="so-far">The answer so far</h2></header>
    <div class="padded reading">
      ${text ? html`<div class="streaming">${markdown(text)}</div>` : cutOffReply(conversation)}
    </div>
  </section>`;
}
