// What a run gave, and what its status does not say.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { ROWS } from "./limits.js";
import { fileName, save } from "./saving.js";
import { explain, icon, iconButton, notice, sizeOf } from "./ui.js";
import { readable } from "./values.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */

/** @type {WeakMap<RunReport, unknown>} */
const results = new WeakMap();

/** @type {(app: App, watch: Watch) => unknown} */
export function outcome(app, watch) {
  if (!watch.run.ended_at) return nothing;
  return html`${warnings(watch)} ${filesCard(app, watch)} ${resultCard(app, watch)}`;
}

/** @param {Watch} watch */
export function warnings({ run }) {
  return run.ended_at ? run.warnings.slice(0, ROWS).map((warning) => notice("warning", explain(warning))) : nothing;
}

/** @type {(app: App, watch: Watch) => unknown} */
export function filesCard(app, watch) {
  const { run_id, files } = watch.run;
  if (!files.length) return nothing;
  /** @param {RunReport["files"][number]} file */
  const row = ({ name, size }) => {
    const action = `download ${name}`;
    const download = () =>
      app.attempt(action, async () => save(name.replace(/.*\//, ""), await app.client.file(run_id, name)));
    return html`<li>
      ${icon("file")}<bdi>${name}</bdi><small>${sizeOf(size)}</small>
      ${iconButton(`Download ${name}`, app.busy.has(action) ? "running" : "download", download)}
    </li>`;
  };
  return html`<section class="card" aria-labelledby="files">
    <header><h2 id="files">Files</h2><span>${files.length}</span></header>
    <ul class="files">${files.slice(0, watch.shownFiles.count).map(row)}</ul>
    ${watch.shownFiles.more(files.length)}
  </section>`;
}

/** @type {(app: App, text: () => string) => unknown} */
export function copyButton(app, text) {
  if (!navigator.clipboard) return nothing;
  return html`<button class="quiet copy" @click=${() => app.copy(text())}>${icon("copy")} Copy</button>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function resultCard(app, watch) {
  const { run } = watch;
  const { result } = run;
  if (result === null) return nothing;
  if (!results.has(run))
    results.set(
      run,
      readable(result, (key) => watch.nameOf(key)),
    );
  const isText = typeof result === "string";
  const text = () => (isText ? result : stringify(result, 2));
  return html`<section class="card result" aria-labelledby="result">
    <header>
      <h2 id="result">${run.status === "completed" ? "Result" : "Result so far"}</h2>
      <span></span>
      ${copyButton(app, text)}
      <button class="quiet" @click=${() => save(`${fileName(run)}.${isText ? "md" : "json"}`, text())}>
        ${icon("download")} Download
      </button>
    </header>
    <div class="padded reading" tabindex="0">${results.get(run)}</div>
  </section>`;
}
