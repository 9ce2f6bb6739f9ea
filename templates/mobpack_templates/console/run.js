// The screen of one run: its heading, and where its other parts go.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { repeat } from "./vendor/directives/repeat.js";
import { actionForm } from "./action-form.js";
import { forgetDrafts } from "./answer-form.js";
import { asks } from "./asks.js";
import { runCost } from "./cost.js";
import { flowCard, wiringCard } from "./flow-card.js";
import { standIn, titleOf } from "./frame.js";
import { STAND_INS } from "./model-fields.js";
import { outcome } from "./result.js";
import { roster } from "./roster.js";
import { fileName, save } from "./saving.js";
import { transcript } from "./transcript.js";
import { troubles } from "./troubles.js";
import { STATES, explain, icon, iconButton, isInterrupted, notice, short } from "./ui.js";
import { Watch } from "./watch.js";

export { Watch };

/** @typedef {import("./app.js").App} App */

/** @type {(app: App, watch: Watch) => unknown} */
export function runView(app, watch) {
  /** @type {(pane: Watch["pane"], label: string) => unknown} */
  const tab = (pane, label) =>
    html`<button aria-pressed=${watch.pane === pane} @click=${() => (watch.pane = pane)}>${label}</button>`;
  const { flow } = watch.steps;
  const needsNoMember = flow && Object.values(flow.steps).every((step) => step.kind !== "turn");
  const hasMembers = watch.members.size > 0 || !needsNoMember;
  const view = () => html`<div class="run ${hasMembers ? `on-${watch.pane}` : "no-members"}">
    ${watch.isRun ? heading(app, watch, hasMembers) : mobHeading(watch)}
    <div class="notices">
      ${app.error && !app.dialog ? notice("error", explain(app.error)) : nothing}
      ${troubles(app, watch)} ${asks(app, watch)}
    </div>
    ${hasMembers ? html`<div class="tabs">${tab("overview", "Overview")}${tab("transcript", "Transcript")}</div>` : nothing}
    <div class="overview">
      ${watch.run.flow_id === null ? wiringCard(app, watch) : flowCard(app, watch)}
      ${outcome(app, watch)} ${watch.members.size || !watch.isRun ? roster(app, watch) : nothing}
    </div>
    ${hasMembers ? transcript(app, watch) : nothing}
  </div>`;
  return repeat([watch], () => watch, view);
}

/** @type {(app: App, watch: Watch, hasMembers: boolean) => unknown} */
function heading(app, watch, hasMembers) {
  const { run, state, tokens } = watch;
  const mode = standIn(run);
  const cancel = () =>
    app.attempt("cancel", async () => {
      await app.client.rpc("run/cancel", { run_id: run.run_id });
      await watch.readReport();
      watch.setback = null;
    });
  const report = () => save(`${fileName(run)}-report.json`, stringify(run, 2));
  return html`<div class="heading">
    <div>
      <h2 class="title" tabindex="-1" title=${titleOf(run)}>${titleOf(run)}</h2>
      <p class="meta">
        <span class="pill ${state}">${icon(state)}${STATES[state]}</span>
        ${
          mode
            ? html`<span class="pill waiting" title=${STAND_INS[mode]}>
              ${mode === "replay" ? "Replay: recorded answers" : "Rehearsal: no model ran"}
            </span>`
            : run.model && run.model !== "page"
              ? html`<span class="wide-only">${run.model}</span>`
              : nothing
        }
        ${isInterrupted(run) ? nothing : html`<span>${duration(run)}</span>`}
        <span class="tokens" ?hidden=${!hasMembers}>
          ${short(tokens.input_tokens + tokens.output_tokens)} tokens
          <span class="wide-only">(${short(tokens.input_tokens)} in, ${short(tokens.output_tokens)} out)</span>
        </span>
        ${runCost(watch)}
      </p>
    </div>
    ${
      run.ended_at
        ? html`<button aria-label="Download report" @click=${report}>
          ${icon("download")}<span class="wide-only">Report</span>
        </button>
        ${iconButton("Delete run", "trash", () => confirmRemoval(app, run))}`
        : html`<button aria-label="Cancel run" aria-disabled=${app.busy.has("cancel")} @click=${cancel}>
          ${icon("stop")}<span>Cancel<span class="wide-only"> run</span></span>
        </button>`
    }
  </div>`;
}

/** @type {(app: App, run: Run) => void} */
function confirmRemoval(app, run) {
  const effect = html`<p>Its result, files and transcripts are erased. This cannot be undone.</p>`;
  app.showDialog({ title: "Delete this run?", body: () => removalForm(app, run, effect) });
}

/** @type {(app: App, run: Run) => void} */
export function showDamage(app, run) {
  const why = run.error ? notice("warning", explain(run.error)) : nothing;
  app.showDialog({ title: "This run cannot be read", body: () => removalForm(app, run, why) });
}

/** @type {(app: App, run: Run, words: unknown) => unknown} */
function removalForm(app, run, words) {
  return actionForm(app, "Delete", words, async () => {
    await app.remove(run);
    forgetDrafts(run.run_id);
  });
}

/** @param {Watch} watch */
function mobHeading({ run }) {
  return html`<div class="heading">
    <div>
      <h2 class="title" tabindex="-1">${run.mob_id}</h2>
      <p class="meta">
        <span>The server keeps these members. A new run gets its own.</span>
      </p>
    </div>
  </div>`;
}

/** @param {Run} run */
function duration({ started_at, ended_at }) {
  const elapsed = (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at);
  const seconds = Math.max(elapsed, 0) / 1000;
  if (seconds < 60) return `${ended_at ? seconds.toFixed(1) : Math.floor(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
