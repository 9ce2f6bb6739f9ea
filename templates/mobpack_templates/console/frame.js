// What surrounds the form or the run: the bar, the list of runs, and dialogs.

import { html, nothing } from "./vendor/lit-html.js";
import { team, trust } from "./about.js";
import { startView } from "./start.js";
import { SERVED_MOB, STATES, explain, hasRoles, icon, iconButton, notice } from "./ui.js";

/** @typedef {import("./app.js").App} App */

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @type {(app: App, isWholePage: boolean) => unknown} */
export function frame(app, isWholePage) {
  const { pack, watch } = app;
  const [signer, ...others] = pack.signers;
  const about = () => html`${trust(pack)}${hasRoles(pack) ? html`<div><h3>Team</h3>${team(pack)}</div>` : nothing}`;
  const showAbout = () => app.showDialog({ title: `${pack.name} ${pack.version}`, body: about });
  const showRuns = () => app.showDialog({ title: "Runs", body: () => runList(app) });
  return html`<div class="frame">
    <header class="bar" role=${isWholePage ? nothing : "none"}>
      <span class="narrow-only">${iconButton("Runs", "menu", showRuns)}</span>
      <span class="mark">${icon("pack")}</span>
      <h1>${pack.name}</h1>
      <span class="version">${pack.version}</span>
      <button class="seal ${signer ? "completed" : "waiting"}" aria-haspopup="dialog" @click=${showAbout}>
        ${icon(signer ? "signed" : "unsigned")}
        <span>
          ${signer ? html`Signed by <bdi>${signer.name}</bdi>` : "No trusted signer"}
          ${others.length ? `+${others.length}` : nothing}
        </span>
      </button>
    </header>
    <nav aria-label="Runs">${runList(app)}</nav>
    <div class="content" role=${isWholePage ? "main" : nothing}>
      ${watch ? app.views.run?.runView(app, watch) : startView(app)}
    </div>
    <dialog aria-labelledby="dialog-title" @close=${() => closed(app)}
      @mousedown=${(/** @type {any} */ e) => e.target === e.currentTarget && e.target.close()}>
      ${
        app.dialog
          ? html`<header>
              <h2 id="dialog-title">${app.dialog.title}</h2>
              ${iconButton("Close", "close", () => app.showDialog(null))}
            </header>
            <div class="stack">
              ${app.error ? notice("error", explain(app.error)) : nothing}${app.dialog.body()}
            </div>`
          : nothing
      }
    </dialog>
    <p class="unseen" role="status">${app.announcement}</p>
  </div>`;
}

/** @param {App} app */
function closed(app) {
  if (app.dialog) app.showDialog(null);
  app.screen.redraw();
}

/** @param {App} app */
function runList(app) {
  /** @param {Event & {target: HTMLInputElement}} event */
  const choose = ({ target }) => {
    if (target.files?.length) app.loadPack(target.files[0]);
    target.value = "";
  };
  return html`<button @click=${() => app.newRun()}>${icon("plus")} New run</button>
    ${
      app.pack.served
        ? html`<button class="quiet" aria-current=${app.watch?.run.run_id === SERVED_MOB}
          @click=${() => app.openServedMob()}>${icon("wire")} Served mob</button>`
        : nothing
    }
    ${
      app.runs.length
        ? html`<ul class="runs">
          ${app.runs.slice(0, app.shownRuns.count).map((run) => runRow(app, run))}
        </ul>`
        : html`<p class="hint runs">Your runs will be listed here.</p>`
    }
    ${app.shownRuns.more(app.runs.length)}
    ${
      app.mob
        ? html`<label class="button quiet">
          ${icon(app.busy.has("pack") ? "running" : "pack")} Open another pack
          <input class="unseen" type="file" accept=".mobpack" @change=${choose} />
        </label>`
        : nothing
    }`;
}

/** @type {(app: App, run: Run) => unknown} */
function runRow(app, run) {
  const state = app.watches.get(run.run_id)?.state ?? run.status;
  const started = new Date(run.started_at);
  const isToday = started.toDateString() === new Date().toDateString();
  const details = [
    run.started_at ? (isToday ? TIME : DAY).format(started) : run.run_id,
    standIn(run),
    run.digest !== app.pack.digest && run.name !== app.pack.name && run.name,
  ];
  return html`<li>
    <button class="row ${state}" aria-current=${app.watch?.run.run_id === run.run_id}
      @click=${() => app.open(run)}>
      ${icon(state)}
      <span>
        <b>${titleOf(run)}</b>
        <small><span class="unseen">${STATES[state]}, </span>${details.filter(Boolean).join(" · ")}</small>
      </span>
    </button>
  </li>`;
}

/** @param {Run} run */
export function titleOf({ title, flow_id, name, status }) {
  // A run without a prompt is titled with the start of its parameters' JSON, where a file is "in/NAME".
  const values = title.startsWith('{"') ? title.replace(/"[^"]*":|"in\/|[{}[\]"]/g, "") : "";
  return values.replace(/,(?! )|\\n/g, " · ") || title.trim() || flow_id || name || `${STATES[status]} run`;
}

/** @type {(run: Run) => "rehearsal" | "replay" | null} */
export function standIn(run) {
  if (run.model?.split("/")[0] === "replay") return "replay";
  return run.model === "rehearsal" ? "rehearsal" : null;
}
