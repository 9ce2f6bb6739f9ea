// What surrounds the form or the run: the bar, the list of runs, and dialogs.

import { html, nothing } from "./vendor/lit-html.js";
import { signerName, team, trust } from "./about.js";
import { runList } from "./run-list.js";
import { startView } from "./start.js";
import { explain, hasRoles, icon, iconButton, isSealed, notice } from "./ui.js";

/** @typedef {import("./app.js").App} App */

/** @type {(app: App, isWholePage: boolean) => unknown} */
export function frame(app, isWholePage) {
  return html`<div class="frame">
    ${bar(app, isWholePage)}
    <nav aria-label="Runs">${runList(app)}</nav>
    <div class="content" role=${isWholePage ? "main" : nothing}>${content(app)}</div>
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
function content(app) {
  if (app.watch) return app.views.run?.runView(app, app.watch);
  if (!app.isRestoring) return startView(app);
  return html`<p class="opening">${icon("running")} Opening your run…</p>`;
}

/** It names the pack of what is on the screen. @type {(app: App, isWholePage: boolean) => unknown} */
function bar(app, isWholePage) {
  const { watch } = app;
  const pack = watch ? app.packOf(watch.run) : app.pack;
  const showRuns = () => app.showDialog({ title: "Runs", body: () => runList(app) });
  return html`<header class="bar" role=${isWholePage ? nothing : "none"}>
    <span class="narrow-only ${app.waitingRuns.length ? "marked" : ""}">${iconButton("Runs", "menu", showRuns)}</span>
    <span class="mark">${icon("pack")}</span>
    <h1>${pack?.name ?? watch?.run.name}</h1>
    <span class="version">${pack?.version}</span>
    ${watch && pack ? seal(app, pack, watch.run) : nothing}
  </header>`;
}

/** @type {(app: App, pack: Pack, run: Run) => unknown} */
function seal(app, pack, run) {
  const [signer, ...others] = pack.signers;
  const about = () =>
    html`${isSealed() ? html`<mob-sealed></mob-sealed>` : nothing} ${trust(pack)}
    ${hasRoles(pack) ? html`<div><h3>Team</h3>${team(pack, app.modelInUse(run))}</div>` : nothing}`;
  const showAbout = () => app.showDialog({ title: `${pack.name} ${pack.version}`, body: about });
  return html`<button class="seal ${signer ? "completed" : "waiting"}" aria-haspopup="dialog" @click=${showAbout}>
    ${icon(signer ? "signed" : "unsigned")}
    <span>
      ${signer ? html`Signed by ${signerName(signer)}` : "No trusted signer"}
      ${others.length ? `+${others.length}` : nothing}
    </span>
  </button>`;
}

/** @param {App} app */
function closed(app) {
  if (app.dialog) app.showDialog(null);
  app.screen.redraw();
}
