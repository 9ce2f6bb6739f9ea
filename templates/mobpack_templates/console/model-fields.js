// The fields for the choice of model, and for addresses and keys.

import { html, nothing } from "./vendor/lit-html.js";
import { PROVIDERS, PROXY, accountOf } from "./models.js";
import { MAY_KEEP_KEYS } from "./settings.js";
import { icon, isSealed } from "./ui.js";

/** @import { Entry, Models } from "./models.js" */

const ELSEWHERE = [
  ["team", "Team’s models", "As the author chose"],
  ["one", "One model", "Yours, or a local one"],
];
const APIS = [
  ["anthropic", "Anthropic"],
  ["openai", "OpenAI, or a compatible server"],
  ["openai-responses", "OpenAI Responses"],
  ["gemini", "Gemini"],
  ["ollama", "Ollama, on this computer"],
];

/** @param {Models} models */
export function modelChoice(models) {
  const choices = [
    ...(models.mob.localModel ? [["local", "In this page", "No key needed"]] : []),
    ...(isSealed() ? [] : ELSEWHERE),
    ["rehearsal", "Rehearsal", "No key, no model"],
    ...(models.mob.site.replay ? [["replay", "Replay", "A recorded run"]] : []),
  ];
  return html`<fieldset class="choices">
      <legend>Run it with</legend>
      <div>
        ${choices.map(
          ([mode, title, hint]) =>
            html`<label class="choice">
              <input type="radio" name="mode" .checked=${models.mode === mode}
                @change=${() => Object.assign(models, { mode })} />
              <b>${title}</b><span>${hint}</span>
            </label>`,
        )}
      </div>
    </fieldset>
    ${models.mode === "one" ? oneModel(models) : nothing}
    ${
      models.mode === "rehearsal" || models.mode === "replay"
        ? html`<p class="hint">${STAND_INS[models.mode]}</p>`
        : models.mode === "local"
          ? html`<mob-local-model .model=${models.mob.localModel}></mob-local-model>`
          : keyFields(models, null)
    }`;
}

export const STAND_INS = {
  rehearsal: "No model runs. Members give placeholder answers, so you can see how the team works.",
  replay: "No model runs. The answers come from a run that the author recorded.",
};

/** @param {Models} models */
function oneModel(models) {
  return html`<div class="pair">
    <label class="field"><span>Provider</span>
      <select @change=${(/** @type {any} */ e) => (models.api = e.target.value)}>
        ${APIS.map(([api, label]) => html`<option value=${api} .selected=${api === models.api}>${label}</option>`)}
      </select>
    </label>
    <label class="field"><span>Model name</span>
      <input required spellcheck="false" autocapitalize="off" .value=${models.name}
        placeholder=${PROVIDERS[accountOf(models.api)].example}
        @input=${(/** @type {any} */ e) => (models.name = e.target.value)} />
    </label>
  </div>`;
}

/** @type {(models: Models, run: Run | null) => unknown} For `run`, or else for a new one. */
export function keyFields(models, run) {
  const entries = models.entriesFor(run);
  const isProxied = (/** @type {Entry} */ entry) =>
    entry.began === PROXY ||
    (entry.began === null && !entry.url && !entry.key && models.mob.site.proxy.includes(entry.account));
  return html`${entries.map((entry) => (isProxied(entry) ? proxyNote(entry) : entryFields(entry)))}
  ${models.keepKeys || !entries.every(isProxied) ? keepBox(models, run) : nothing}`;
}

/** @type {(models: Models, run: Run | null) => unknown} */
function keepBox(models, run) {
  let hint = "Keys go only to their address, and are forgotten when this page closes.";
  if (!MAY_KEEP_KEYS) return html`<p class="hint">${hint}</p>`;
  if (models.keepKeys) hint = `Stored unencrypted, where any page of ${location.host} can read them.`;
  if (models.notKept) hint = "This browser does not let the page store them, so they stay in memory.";
  return html`<div>
    <label class="check">
      <input type="checkbox" .checked=${models.keepKeys}
        @change=${(/** @type {any} */ e) => models.keep(e.target.checked, run)} />
      Remember keys on this device
    </label>
    <p class="hint indented">${hint}</p>
  </div>`;
}

/** @param {Entry} entry */
function proxyNote({ account }) {
  const { label } = PROVIDERS[account];
  return html`<p class="hint with-icon">${icon("key")} This site’s server holds the ${label} key.</p>`;
}

/** @param {Entry} entry */
function entryFields(entry) {
  const { label, url: usual } = PROVIDERS[entry.account];
  const lacksQuery = entry.began?.endsWith("?");
  const isFixed = entry.began !== null && !lacksQuery;
  const remark = isFixed ? "kept by this run" : lacksQuery ? "with its query" : "optional";
  /** @param {any} event */
  const move = ({ target }) => {
    entry.moveTo(target.value);
    // A frame may not have seen the key come, and then would not see it go.
    target.closest(".pair").querySelector(".key").value = entry.key;
  };
  return html`<div class="pair">
    <label class="field"><span>${label} address <small>${remark}</small></span>
      <input type="url" spellcheck="false" placeholder=${usual} ?readonly=${isFixed}
        .value=${entry.url} @input=${move} />
    </label>
    <label class="field"><span>${label} key</span>
      <input type="password" class="key" autocomplete="off" .value=${entry.key}
        placeholder=${entry.account === "ollama" || entry.url ? "If the server needs one" : nothing}
        @input=${(/** @type {any} */ e) => (entry.draft = e.target.value)} />
    </label>
  </div>
  ${
    entry.leftKey && !entry.key
      ? html`<p class="hint with-icon" role="status">
        ${icon("key")} A key goes only to the address that it was entered for, so the box was emptied.
      </p>`
      : nothing
  }`;
}
