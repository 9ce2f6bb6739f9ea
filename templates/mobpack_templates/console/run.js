// The screen of one run: its heading, and where its other parts go, with or without the details.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { repeat } from "./vendor/directives/repeat.js";
import { actionForm } from "./action-form.js";
import { asks } from "./asks.js";
import { chatBox, chatLog, stopButton } from "./chat.js";
import { runCost } from "./cost.js";
import { flowCard, wiringCard } from "./flow-card.js";
import { STAND_INS } from "./model-fields.js";
import { answerSoFar, progressCard } from "./progress.js";
import { filesCard, outcome, warnings } from "./result.js";
import { roster } from "./roster.js";
import { fileName, save } from "./saving.js";
import { transcript } from "./transcript.js";
import { troubles } from "./troubles.js";
import { explain, icon, iconButton, isInterrupted, lasting, notice, short, standIn, titleOf, typed } from "./ui.js";
import { holdUp } from "./unfinished.js";
import { Watch } from "./watch.js";

export { bareReport, servedMobReport } from "./served-mob.js";
export { Watch };

/** @typedef {import("./app.js").App} App */

/** @type {(app: App, watch: Watch) => unknown} */
export function runView(app, watch) {
  const hasDetails = app.unfolded.details || !watch.isRun;
  const layout = hasDetails ? details : watch.run.flow_id === null ? chat : summary;
  // One template for all, so that the button which changes the layout keeps the focus.
  const view = () => html`<div class="run ${layoutClass(watch, layout)}">
    ${watch.isRun ? heading(app, watch) : mobHeading(watch)}
    <div class="notices">
      ${app.error && !app.dialog ? notice("error", explain(app.error)) : nothing}
      ${troubles(app, watch)} ${holdUp(watch)} ${asks(app, watch)}
    </div>
    ${layout(app, watch)}
  </div>`;
  return repeat([watch], () => watch, view);
}

/** @type {(watch: Watch, layout: unknown) => string} */
function layoutClass(watch, layout) {
  if (layout === summary) return "summary";
  if (layout === chat) return watch.run.status === "completed" ? "chat is-answered" : "chat";
  return hasMembers(watch) ? `details on-${watch.pane}` : "details no-members";
}

/** @param {Watch} watch */
function hasMembers({ steps: { flow }, members }) {
  return members.size > 0 || !flow || Object.values(flow.steps).some((step) => step.kind === "turn");
}

/** @type {(app: App, watch: Watch) => unknown} */
function summary(app, watch) {
  return html`<div class="overview">${progressCard(watch)} ${answerSoFar(watch)} ${outcome(app, watch)}</div>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function chat(app, watch) {
  return html`${chatLog(app, watch, html`${warnings(watch)}${filesCard(app, watch)}`)} ${chatBox(app, watch)}`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function details(app, watch) {
  /** @type {(pane: Watch["pane"], label: string) => unknown} */
  const tab = (pane, label) =>
    html`<button aria-pressed=${watch.pane === pane} @click=${() => (watch.pane = pane)}>${label}</button>`;
  const isTwoPanes = hasMembers(watch);
  return html`
    ${isTwoPanes ? html`<div class="tabs">${tab("overview", "Overview")}${tab("transcript", "Transcript")}</div>` : nothing}
    <div class="overview">
      ${watch.run.flow_id === null ? wiringCard(app, watch) : flowCard(app, watch)}
      ${outcome(app, watch)} ${watch.members.size || !watch.isRun ? roster(app, watch) : nothing}
    </div>
    ${isTwoPanes ? transcript(app, watch) : nothing}`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function heading(app, watch) {
  const { run, state } = watch;
  const mode = standIn(run);
  const { details } = app.unfolded;
  return html`<div class="heading">
    <div class="named">
      <h2 class="title" tabindex="-1" title=${titleOf(run)}>${titleOf(run)}</h2>
      ${app.may("run/rename") ? iconButton("Rename run", "edit", () => askForTitle(app, run)) : nothing}
      ${run.ended_at && app.may("run/rm") ? iconButton("Delete run", "trash", () => confirmRemoval(app, run)) : nothing}
    </div>
    <p class="meta">
      <span class="pill ${state}">${icon(state)}${app.wordsFor(state)}</span>
      ${
        mode
          ? html`<span class="pill waiting" title=${STAND_INS[mode]}>
            ${mode === "replay" ? "Replay: recorded answers" : "Rehearsal: no model ran"}
          </span>`
          : nothing
      }
      ${app.starterOf(run) ? html`<span>Started by ${run.started_by}</span>` : nothing}
      ${isInterrupted(run) ? nothing : html`<span>${duration(run)}</span>`}
      ${details && app.may("run/get") ? html`${usage(watch)} ${runCost(watch)}` : nothing}
    </p>
    <div class="actions">
      ${run.ended_at ? (stopButton(app, watch) ?? afterwards(app, run)) : cancelButton(app, watch)}
      <button class="quiet" @click=${() => app.toggle("details")}>${details ? "Hide details" : "Show details"}</button>
    </div>
  </div>`;
}

/** @param {Watch} watch */
function usage(watch) {
  const { run, tokens } = watch;
  return html`${run.model && run.model !== "page" && !standIn(run) ? html`<span class="wide-only">${run.model}</span>` : nothing}
    <span class="tokens" ?hidden=${!hasMembers(watch)}>
      ${short(tokens.input_tokens + tokens.output_tokens)} tokens
      <span class="wide-only">(${short(tokens.input_tokens)} in, ${short(tokens.output_tokens)} out)</span>
    </span>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function cancelButton(app, watch) {
  if (!app.may("run/cancel")) return nothing;
  const cancel = () =>
    app.attempt("cancel", async () => {
      await app.client.rpc("run/cancel", { run_id: watch.run.run_id });
      await watch.readReport();
      watch.setback = null;
    });
  return html`<button aria-disabled=${app.busy.has("cancel")} @click=${cancel}>${icon("stop")} Cancel run</button>`;
}

/** @type {(app: App, run: RunReport) => unknown} */
function afterwards(app, run) {
  const edit = () => app.attempt("edit", () => app.edit(run));
  const report = () => save(`${fileName(run)}-report.json`, stringify(run, 2));
  return html`${
    app.mayEdit(run)
      ? html`<button @click=${edit}>${icon(app.busy.has("edit") ? "running" : "loop")} Edit and run again</button>`
      : nothing
  }
  ${app.unfolded.details && app.may("run/get") ? iconButton("Download report", "download", report) : nothing}`;
}

/** @type {(app: App, run: Run) => void} */
function askForTitle(app, run) {
  const field = html`<label class="field"><span>Name</span>
    <input name="title" maxlength="120" autocomplete="off" autofocus value=${titleOf(run).slice(0, 120)}
      @focus=${(/** @type {any} */ e) => e.target.select()} />
  </label>`;
  const body = () => actionForm(app, "Rename", field, (form) => app.rename(run, typed(form, "title")));
  app.showDialog({ title: "Rename this run", body });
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
  return app.may("run/rm") ? actionForm(app, "Delete", words, () => app.remove(run)) : words;
}

/** @param {Watch} watch */
function mobHeading({ run }) {
  return html`<div class="heading">
    <div class="named"><h2 class="title" tabindex="-1">${run.mob_id}</h2></div>
    <p class="meta"><span>The server keeps these members. A new run gets its own.</span></p>
  </div>`;
}

/** @param {Run} run */
function duration({ started_at, ended_at }) {
  const elapsed = (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at);
  return ended_at && elapsed < 60_000 ? `${(Math.max(elapsed, 0) / 1000).toFixed(1)} s` : lasting(elapsed);
}
