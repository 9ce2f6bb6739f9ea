// The visitor's runs, at the side or in a dialog.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { actionForm } from "./action-form.js";
import { SERVED_MOB, counted, icon, needsPerson, standIn, titleOf } from "./ui.js";

/** @typedef {import("./app.js").App} App */

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @param {App} app */
export function runList(app) {
  return html`${app.may("run/start") ? html`<button @click=${() => app.newRun()}>${icon("plus")} New run</button>` : nothing}
    ${app.pack.served && app.may("mob/find_members") ? servedMobButton(app) : nothing}
    ${app.runs.length > 1 || app.query ? searchBox(app) : nothing} ${rows(app)}
    <div class="keeping">${app.mob ? packPicker(app) : nothing}${eraseButton(app)}</div>`;
}

/** @param {App} app */
function servedMobButton(app) {
  const state = app.servedMobState;
  return html`<button class="row" aria-current=${app.watch?.run.run_id === SERVED_MOB} @click=${() => app.openServedMob()}>
    ${icon(state ?? "wire")}
    <span><b>Served mob</b>${state ? html`<small><span class="needs">${app.wordsFor(state)}</span></small>` : nothing}</span>
  </button>`;
}

/** @param {App} app */
function searchBox(app) {
  return html`<input type="search" aria-label="Search runs" placeholder="Search runs" .value=${app.query}
    @input=${(/** @type {any} */ e) => (app.query = e.target.value)} />`;
}

/** @param {App} app */
function rows(app) {
  const found = app.foundRuns;
  if (!found.length) {
    const words = app.runs.length ? "No run has those words." : "Your runs will be listed here.";
    return html`<p class="hint runs">${app.hasListed ? words : nothing}</p>`;
  }
  const shown = found.slice(0, app.shownRuns.count);
  return html`<ul class="runs">${repeat(shown, (run) => run.run_id, (run) => row(app, run))}</ul>
    ${app.shownRuns.more(found.length)}`;
}

/** @type {(app: App, run: Run) => unknown} */
function row(app, run) {
  const state = app.stateOf(run);
  const started = new Date(run.started_at);
  const isToday = started.toDateString() === new Date().toDateString();
  const details = [
    app.starterOf(run),
    run.started_at ? (isToday ? TIME : DAY).format(started) : run.run_id,
    standIn(run),
    run.name !== app.pack.name && run.name,
  ];
  return html`<li>
    <button class="row ${state}" aria-current=${app.watch?.run.run_id === run.run_id}
      @click=${() => app.open(run)}>
      ${icon(state)}
      <span>
        <b>${titleOf(run)}</b>
        ${
          needsPerson(state)
            ? html`<small class="needs">${app.wordsFor(state)}</small>`
            : html`<small><span class="unseen">${app.wordsFor(state)}, </span>${details.filter(Boolean).join(" · ")}</small>`
        }
      </span>
    </button>
  </li>`;
}

/** @param {App} app */
function packPicker(app) {
  /** @param {Event & {target: HTMLInputElement}} event */
  const choose = ({ target }) => {
    if (target.files?.length) app.loadPack(target.files[0]);
    target.value = "";
  };
  return html`<label class="button quiet">
    ${icon(app.busy.has("pack") ? "running" : "pack")} Open another pack
    <input class="unseen" type="file" accept=".mobpack" @change=${choose} />
  </label>`;
}

/** @param {App} app */
function eraseButton(app) {
  if (!app.mob && !(app.runs.length && app.may("run/rm"))) return nothing;
  const label = app.mob ? "Delete everything" : "Delete all runs";
  const whose = app.pack.served ? ", whoever started them" : ""; // a guest is told of no served mob
  const effect = () => {
    const runs = counted(app.runs.length, "run");
    return app.mob
      ? html`<p>This erases all that this site has stored in your browser: ${runs}, with results and files,
          and your drafts, settings and keys. It cannot be undone.</p>`
      : html`<p>This erases ${runs} from the server, with results and files${whose}. Those under way are
          stopped. It cannot be undone.</p>`;
  };
  const body = () => actionForm(app, "Delete", effect(), () => app.removeAll());
  return html`<button class="quiet" aria-haspopup="dialog" @click=${() => app.showDialog({ title: `${label}?`, body })}>
    ${icon("trash")} ${label}
  </button>`;
}
