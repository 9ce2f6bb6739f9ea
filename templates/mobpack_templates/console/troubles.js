// Why a run is not going on, and what sets it going again: a key, a resume or a retry.

import { html, nothing } from "./vendor/lit-html.js";
import { actionForm } from "./action-form.js";
import { faultOf } from "./faults.js";
import { keyFields, showsFault } from "./model-fields.js";
import { explain, icon, isInterrupted, notice, onSubmit, typed } from "./ui.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */

const FAULTS_OF_KEY = ["missing_key", "unauthorized", "out_of_credit"];

/** @type {Record<string, string>} The limits that can end a run, by the name that its error gives. */
const LIMITS = {
  max_tokens: "Tokens, with those already used",
  max_cost_usd: "Dollars, with those already spent",
  max_tool_calls: "Tool calls, with those already made",
  max_seconds: "Seconds, with those already used",
  max_hops: "Messages in a row between members",
  max_loop_iterations: "Rounds of all loops",
  max_members: "Members",
  max_message_chars: "Characters in a message",
  step_seconds: "Seconds for a step",
  approval_seconds: "Seconds to wait for a person",
};

/** @type {(app: App, watch: Watch) => unknown} */
export function troubles(app, watch) {
  const model = watch.run.model === "local" && app.mob?.localModel;
  const download = model ? html`<mob-local-model quiet .model=${model}></mob-local-model>` : nothing;
  return html`${download} ${hindrance(app, watch)} ${failure(app, watch)} ${beyondGrant(app, watch)}`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function beyondGrant(app, watch) {
  if (app.may("run/get")) {
    if (watch.hasEvents || watch.run.ended_at) return nothing;
    return notice("info", "With this link each reply appears once it is whole, and each step once it is done.");
  }
  return notice("info", "With this link you can see how the work stands, but not its results or tool calls.");
}

/** @type {(app: App, watch: Watch) => unknown} */
function hindrance(app, watch) {
  const { obstacle, setback, run } = watch;
  const isStopped = isInterrupted(run);
  const hasKeyFault = isStopped && FAULTS_OF_KEY.includes(String(setback?.code));
  if (app.models && (hasKeyFault || watch.wantsKey)) return keyForm(app, watch, app.models);
  if (obstacle && watch.retrying) return notice("warning", `${explain(obstacle)} Trying again…`);
  const resume = () => app.attempt("resume", () => watch.resume());
  const resumeButton = app.may("run/resume")
    ? html`<button aria-disabled=${app.busy.has("resume")} @click=${resume}>Resume</button>`
    : nothing;
  if (obstacle) {
    const again = html`<button @click=${() => watch.follow(null)}>Try again</button>`;
    return notice("error", explain(obstacle), isStopped ? resumeButton : again);
  }
  if (setback && isStopped) return notice("error", `${explain(setback)} The run is saved.`, resumeButton);
  if (setback && run.ended_at) return notice("error", explain(setback));
  if (run.status === "interrupted") return notice("info", "Nothing is working on this run.", resumeButton);
  if (run.status === "running" && watch.live && watch.isDrivenHere === false) {
    if (app.mob) return notice("info", "Another tab is running this. Follow it here, and write to the team there.");
    return notice("info", "Another process is running this. Each reply appears here once it is whole.");
  }
  return nothing;
}

/** @type {(app: App, watch: Watch, models: import("./models.js").Models) => unknown} */
function keyForm(app, watch, models) {
  const { run, setback } = watch;
  const fault = setback?.code === "missing_key" ? null : faultOf(setback);
  const go = onSubmit(() =>
    app.attempt("key", async () => {
      models.confirm(run);
      await models.using(run, async () => (watch.wantsKey = false));
      if (isInterrupted(run)) await watch.resume();
      else if (run.ended_at) await app.carryOnMessages(watch);
      app.screen.focus(".title");
    }),
  );
  return html`<form class="card padded stack ask" @submit=${go}>
    <h2>${run.ended_at ? "Enter the key to go on" : "Enter the key to resume this run"}</h2>
    ${
      setback && setback.code !== "missing_key" && !showsFault(models, run, fault)
        ? notice("error", `${explain(setback)} The run is saved.`)
        : html`<p class="hint">${fault ? "The run is saved." : "The run is saved, but the key was kept only while the page was open."}</p>`
    }
    ${keyFields(models, run, fault)}
    <div><button class="primary">${icon("play")} ${run.ended_at ? "Use this key" : "Resume"}</button></div>
  </form>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function failure(app, watch) {
  const { status, error } = watch.run;
  if (status !== "failed" || !error) return nothing;
  const fault = faultOf(error);
  if (!app.may("run/retry")) return notice("error", fault?.cause ?? explain(error));
  if (fault) return modelFault(app, watch, fault);
  const ask = () => app.attempt("ask to retry", () => askToRetry(app, watch, error));
  return notice("error", explain(error), html`<button aria-haspopup="dialog" @click=${ask}>${icon("loop")} Retry</button>`);
}

/** @type {(app: App, watch: Watch, fault: import("./faults.js").Fault) => unknown} */
function modelFault(app, watch, fault) {
  const { models } = app;
  const { run } = watch;
  const again = () => app.attempt("retry", () => app.tryAgain(watch));
  const label = html`${icon(app.busy.has("retry") ? "running" : "loop")} Try again`;
  if (!models || !showsFault(models, run, fault)) {
    const words = html`${fault.cause}<p class="hint">Whoever put this team here can mend that. Your input is kept.</p>`;
    return notice("error", words, html`<button @click=${again}>${label}</button>`);
  }
  const hasMoved = models.entriesFor(run).some((entry) => entry.hasMoved);
  const change = () => app.attempt("edit", () => app.edit(run, { ...fault, setting: "model" }));
  return html`<form class="card padded stack ask" aria-labelledby="fault" @submit=${onSubmit(again)}>
    <div>
      <h2 id="fault">The model could not be used</h2>
      <p class="hint">
        ${hasMoved ? "Another address starts a new run, with the same input." : "Your input and the finished steps are kept."}
      </p>
    </div>
    ${keyFields(models, run, fault)}
    <div class="go">
      <button class="primary" aria-disabled=${app.busy.has("retry")}>${label}</button>
      ${app.mayEdit(run) ? html`<button type="button" class="quiet" @click=${change}>Use another model</button>` : nothing}
    </div>
  </form>`;
}

/** @type {(app: App, watch: Watch, error: Failure) => Promise<void>} */
async function askToRetry(app, watch, error) {
  const { run } = watch;
  const { models } = app;
  await models?.lacksKey(run); // which reads the addresses that the key's fields show
  const words = error.message.split(/\W+/);
  if (words.includes("timeout_ms")) words.push("step_seconds"); // for a step that sets none
  const lacksPrice = app.isOwner && error.message.includes("no price is known");
  const named = lacksPrice || !app.isOwner ? [] : Object.keys(LIMITS).filter((name) => words.includes(name));
  const { input_tokens, output_tokens } = watch.tokens;
  /** @type {Record<string, number>} */
  const suggested = { max_tokens: 2 * (input_tokens + output_tokens) };
  /** @param {string} name */
  const limitField = (name) =>
    html`<label class="field"><span>${LIMITS[name]} <small>${name}</small></span>
      <input name=${name} type="number" value=${suggested[name] || nothing}
        min=${name === "max_cost_usd" ? 0 : 1} step=${name === "max_cost_usd" ? "any" : 1} placeholder="As it was" />
    </label>`;
  const fields = () =>
    html`<p>The run keeps what it has finished, and does the rest again${lacksPrice ? ", with no limit on its cost" : ""}.</p>
      ${named.map(limitField)} ${models?.entriesFor(run).length ? keyFields(models, run) : nothing}`;
  /** @param {HTMLFormElement} form */
  const retry = async (form) => {
    const raised = named.filter((name) => typed(form, name));
    const limits = Object.fromEntries(raised.map((name) => [name, Number(typed(form, name))]));
    models?.confirm(run);
    await watch.retry(lacksPrice ? { max_cost_usd: null } : limits);
  };
  app.showDialog({ title: "Retry this run", body: () => actionForm(app, "Retry", fields(), retry) });
}
