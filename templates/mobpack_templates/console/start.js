// The first screen: what the team is, and the form that starts a run.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { team, trust } from "./about.js";
import { fieldView } from "./form.js";
import { modelChoice } from "./model-fields.js";
import { counted, explain, hasRoles, icon, notice, onSubmit } from "./ui.js";

/** @typedef {import("./app.js").App} App */

/** @param {App} app */
export function startView(app) {
  const { pack } = app;
  const flowId = app.replay?.flow ?? app.flow;
  const flow = flowId === null ? null : pack.flows[flowId];
  return html`<div class="start">
    <div class="intro">
      <h2 class="title" tabindex="-1">${pack.name}</h2>
      ${pack.description ? html`<p>${pack.description}</p>` : nothing}
    </div>
    <div class="column">
      ${runForm(app)}
      ${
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
    </div>
    <div class="column">
      <section class="card padded" aria-label="Signature and powers">${trust(pack)}</section>
      ${
        hasRoles(pack)
          ? html`<section class="card" aria-labelledby="team">
            <header><h2 id="team">Team</h2></header>
            <div class="padded">${team(pack)}</div>
          </section>`
          : nothing
      }
    </div>
  </div>`;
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
  const verb = { rehearsal: "Rehearse", replay: "Play the replay" }[String(models?.mode)] ?? "Run";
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
    ${models && hasRoles(pack) ? modelChoice(models) : nothing}
    ${
      pack.unsupported.length
        ? notice("warning", `This team cannot run here. It needs ${pack.unsupported.join("; ")}.`)
        : nothing
    }
    ${app.error && !app.dialog ? notice("error", explain(app.error)) : nothing}
    <div>
      <button class="primary large" ?disabled=${pack.unsupported.length > 0} aria-disabled=${starting}>
        ${icon(starting ? "running" : "play")} ${verb}
      </button>
    </div>
  </form>`;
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
  return html`<label class="field"><span>Flow</span>
    <select @change=${(/** @type {any} */ e) => (app.flow = e.target.value)}>
      ${flows.map((id) => html`<option value=${id} .selected=${id === app.flow}>${id}</option>`)}
    </select>
  </label>`;
}
