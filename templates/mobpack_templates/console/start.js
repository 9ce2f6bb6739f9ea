// The first screen: what the team is, and the form that starts a run.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { signature, team, trust } from "./about.js";
import { faultOf } from "./faults.js";
import { fieldView } from "./form.js";
import { modelChoice, modelInWords, showsFault } from "./model-fields.js";
import { counted, explain, hasRoles, icon, inWords, isSealed, notice, onSubmit, titleOf } from "./ui.js";

/** @typedef {import("./app.js").App} App */

const CALLS_SHOWN = 3;

/** @param {App} app */
export function startView(app) {
  const { pack } = app;
  return html`<div class="start">
    ${app.outage ? notice("warning", `${explain(app.outage)} Trying again…`) : nothing}
    ${app.waitingRuns.slice(0, CALLS_SHOWN).map((run) => callOf(app, run))}
    <div class="intro">
      <h2 class="title" tabindex="-1">${inWords(pack.name)}</h2>
      ${pack.description ? html`<p>${pack.description}</p>` : nothing}
    </div>
    ${signature(pack, app.isReady)} ${app.isReady && isSealed() ? html`<mob-sealed></mob-sealed>` : nothing}
    ${app.may("run/start") ? runForm(app) : notice("info", "With this link you can look at runs, but not start one.")}
    ${app.isReady ? fold(app, "about", "About this team", () => about(app)) : nothing}
  </div>`;
}

/** @type {(app: App, run: Run) => unknown} */
function callOf(app, run) {
  const words = html`<b>${app.wordsFor(app.stateOf(run))}:</b> ${titleOf(run)}`;
  return notice("warning", words, html`<button @click=${() => app.open(run)}>Open</button>`);
}

/** @type {(app: App, part: "about" | "model", summary: unknown, body: () => unknown) => unknown} */
function fold(app, part, summary, body) {
  const isOpen = app.unfolded[part];
  return html`<div class="fold">
    <button type="button" class="quiet" aria-expanded=${isOpen} @click=${() => app.toggle(part)}>${summary}</button>
    ${isOpen ? html`<div class="stack">${body()}</div>` : nothing}
  </div>`;
}

/** @param {App} app */
function about(app) {
  const { pack } = app;
  const flowId = app.replay?.flow ?? app.form.flow;
  const flow = flowId === null ? null : pack.flows[flowId];
  return html`${
      flow || pack.wiring.length
        ? html`<section class="card" aria-labelledby="plan">
          <header>
            <h2 id="plan">${flow ? "Flow" : "Who talks to whom"}</h2>
            <span>${flow?.description || flowId}</span>
          </header>
          ${flow ? app.views.graph?.flowGraph(flow) : roleGraph(app)}
        </section>`
        : nothing
    }
    ${
      hasRoles(pack)
        ? html`<section class="card" aria-labelledby="team">
          <header><h2 id="team">Team</h2></header>
          <div class="padded">${team(pack, app.modelInUse(null))}</div>
        </section>`
        : nothing
    }
    <section class="card padded" aria-label="Signature and powers">${trust(pack)}</section>`;
}

/** @param {App} app */
function roleGraph({ pack, views }) {
  /** @param {string} role */
  const look = (role) => {
    const detail =
      role === pack.orchestrator
        ? "takes the prompt"
        : counted(pack.profiles[role].count, "member");
    return { title: role, detail };
  };
  return views.graph?.plainGraph(
    Object.keys(pack.profiles),
    pack.wiring.filter(([a, b]) => a !== b),
    look,
  );
}

/** @param {App} app */
function runForm(app) {
  const { pack, models, replay } = app;
  const starting = app.busy.has("start");
  const usual = app.form.flow === null ? "Start chat" : "Run";
  const verb = { rehearsal: "Rehearse", replay: "Play the replay" }[String(models?.mode)] ?? usual;
  const fault = faultOf(app.error);
  const isByItsField = models && app.unfolded.model && showsFault(models, null, fault);
  /** @param {KeyboardEvent & {currentTarget: HTMLFormElement}} event */
  const shortcut = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      event.currentTarget.requestSubmit();
  };
  return html`<form class="card padded stack" aria-label="New run" @keydown=${shortcut}
    @submit=${onSubmit(() => app.start())}>
    ${
      replay
        ? html`<div class="field">
          <span>Recorded input</span>
          <p class="recorded">${replay.prompt}${replay.prompt ? "\n" : ""}${recorded(replay.params)}</p>
        </div>
        ${app.form.fileFields.map(fieldView)}`
        : html`${flowChoice(app)}${app.form.view()}`
    }
    ${models && hasRoles(pack) ? fold(app, "model", modelInWords(models), () => modelChoice(models, fault)) : nothing}
    ${app.mob && models?.mode === "local" ? html`<mob-local-model .model=${app.mob.localModel}></mob-local-model>` : nothing}
    ${
      pack.unsupported.length
        ? notice("warning", `This team cannot run here. It needs ${pack.unsupported.join("; ")}.`)
        : nothing
    }
    ${app.error && !app.dialog && !isByItsField ? notice("error", explain(app.error)) : nothing}
    <div class="go">
      <button class="primary large" ?disabled=${pack.unsupported.length > 0} aria-disabled=${starting}>
        ${icon(starting ? "running" : "play")} ${verb}
      </button>
      ${app.isReady ? nothing : readiness(app, starting)}
    </div>
  </form>`;
}

/** @type {(app: App, isStarting: boolean) => unknown} */
function readiness({ progress }, isStarting) {
  return html`<div>
    <p class="hint" role="status">
      ${isStarting ? "It starts as soon as the page is ready." : "Getting ready. You need not wait."}
    </p>
    <progress aria-label="Getting ready" value=${progress?.fraction ?? nothing}></progress>
  </div>`;
}

/** @param {Record<string, unknown> | undefined} params */
function recorded(params) {
  const lines = Object.entries(params ?? {}).map(([name, value]) => {
    const text = typeof value === "string" ? value : stringify(value);
    return name === "prompt" ? text : `${name}: ${text}`;
  });
  return lines.join("\n");
}

/** @param {App} app */
function flowChoice(app) {
  const flows = Object.keys(app.pack.flows);
  if (flows.length < 2) return nothing;
  return html`<label class="field"><span>Task</span>
    <select @change=${(/** @type {any} */ e) => app.form.choose(e.target.value)}>
      ${flows.map((id) => html`<option value=${id} .selected=${id === app.form.flow}>${inWords(id)}</option>`)}
    </select>
  </label>`;
}
