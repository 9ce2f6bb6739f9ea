// The fields for the choice of model, and for addresses and keys.

import { html, nothing } from "./vendor/lit-html.js";
import { PROVIDERS, PROXY, accountOf } from "./models.js";
import { MAY_KEEP_KEYS } from "./settings.js";
import { icon, isSealed, notice } from "./ui.js";

/** @import { Fault } from "./faults.js" */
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

/** The present choice, for the button that shows its fields. @param {Models} models */
export function modelInWords(models) {
  const providers = models.entriesFor(null).map(({ account }) => PROVIDERS[account].label);
  /** @type {Record<string, string>} */
  const words = {
    team: providers.join(", ") || "as the author chose",
    local: "in this page",
    one: models.name.trim(),
    rehearsal: "none, this is a rehearsal",
    replay: "none, this is a replay",
  };
  return `Model: ${words[models.mode] || "not chosen"}`;
}

/** @type {(models: Models, fault: Fault | null) => unknown} */
export function modelChoice(models, fault) {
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
        : keyFields(models, null, fault)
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
      <input required class="model-name" spellcheck="false" autocapitalize="off" .value=${models.name}
        placeholder=${PROVIDERS[accountOf(models.api)].example}
        @input=${(/** @type {any} */ e) => (models.name = e.target.value)} />
    </label>
  </div>`;
}

/** @type {(models: Models, entry: Entry) => boolean} */
const isProxied = (models, { began, url, key, account }) =>
  began === PROXY || (began === null && !url && !key && models.mob.site.proxy.includes(account));

/** Whether `keyFields` has the field that mends it. @type {(models: Models, run: Run | null, fault: Fault | null) => boolean} */
export const showsFault = (models, run, fault) =>
  models.entriesFor(run).some((entry) => entry.account === fault?.account && !isProxied(models, entry));

/** @type {(models: Models, run: Run | null, fault?: Fault | null) => unknown} For `run`, or else for a new one. */
export function keyFields(models, run, fault = null) {
  const entries = models.entriesFor(run);
  /** @param {Entry} entry */
  const view = (entry) => {
    if (isProxied(models, entry)) return proxyNote(entry);
    return entryFields(entry, entry.account === fault?.account ? fault : null, run?.status === "failed" && run.name === models.mob.info.name);
  };
  const hasFields = entries.some((entry) => !isProxied(models, entry));
  return html`${entries.map(view)} ${entries.length && (models.keepKeys || hasFields) ? keepBox(models, run) : nothing}`;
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

/** @type {(entry: Entry, fault: Fault | null, mayRunAgain: boolean) => unknown} */
function entryFields(entry, fault, mayRunAgain) {
  const { label, url: usual } = PROVIDERS[entry.account];
  const lacksQuery = entry.began?.endsWith("?");
  const mayMove = mayRunAgain && fault;
  const isFixed = entry.began !== null && !lacksQuery && !mayMove;
  const remark = isFixed ? "kept by this run" : lacksQuery ? "with its query" : "optional";
  /** @param {Fault["setting"]} setting */
  const isWrong = (setting) => fault?.setting === setting;
  const causeId = fault ? `cause-${entry.account}` : nothing;
  /** @param {any} event */
  const move = ({ target }) => {
    entry.moveTo(target.value);
    // A frame may not have seen the key come, and then would not see it go.
    target.closest(".pair").querySelector(".key").value = entry.key;
  };
  return html`<div class="pair">
    <label class="field"><span>${label} address <small>${remark}</small></span>
      <input type="url" spellcheck="false" placeholder=${usual} ?readonly=${isFixed}
        aria-invalid=${isWrong("address")} aria-describedby=${causeId}
        .value=${entry.url} @input=${move} />
    </label>
    <label class="field"><span>${label} key</span>
      <input type="password" class="key" autocomplete="off" .value=${entry.key}
        aria-invalid=${isWrong("key")} aria-describedby=${causeId}
        placeholder=${entry.account === "ollama" || entry.url ? "If the server needs one" : nothing}
        @input=${(/** @type {any} */ e) => (entry.draft = e.target.value)} />
    </label>
  </div>
  ${fault ? html`<div id=${causeId}>${notice("error", fault.cause)}</div>` : nothing}
  ${
    entry.leftKey && !entry.key
      ? html`<p class="hint with-icon" role="status">
        ${icon("key")} A key goes only to the address that it was entered for, so the box was emptied.
      </p>`
      : nothing
  }`;
}
