// The visitor's choice of model, their keys, and the form for both.

import { html, nothing } from "./vendor/lit-html.js";
import { recall, remember } from "./storage.js";
import { takingTurns } from "./turns.js";
import { icon } from "./ui.js";

/** @type {Record<string, {label: string, example: string, url: string}>} */
const PROVIDERS = {
  anthropic: { label: "Anthropic", example: "claude-sonnet-4-6", url: "https://api.anthropic.com" },
  openai: { label: "OpenAI", example: "gpt-5.5", url: "https://api.openai.com/v1" },
  gemini: {
    label: "Gemini",
    example: "gemini-2.5-flash",
    url: "https://generativelanguage.googleapis.com",
  },
  ollama: { label: "Ollama", example: "llama3.2", url: "http://127.0.0.1:11434" },
};

const APIS = [
  ["anthropic", "Anthropic"],
  ["openai", "OpenAI, or a compatible server"],
  ["openai-responses", "OpenAI Responses"],
  ["gemini", "Gemini"],
  ["ollama", "Ollama, on this computer"],
];

/** @param {string} model A provider's name, or a model's id. */
const accountOf = (model) => model.split("/")[0].replace("openai-responses", "openai");

export class Models {
  /** @type {"team" | "one" | "rehearsal" | "replay"} */
  mode = "team";
  api = "openai";
  name = "";
  keepKeys = false;
  /** Whether the browser refused to keep them. */
  notKept = false;
  /** @type {Record<string, {apiKey: string, baseUrl: string}>} */
  accounts = {};
  /** The accounts whose key or secret address was in memory when the page last closed. */
  #forgotten = new Set();
  /** @type {Parameters<Mob["configure"]>[0]} */
  #applied = {};
  #inTurn = takingTurns();

  /** @param {Mob} mob */
  constructor(mob) {
    this.mob = mob;
    const stored = recall("localStorage", "models");
    for (const account of Object.keys(PROVIDERS)) {
      this.accounts[account] = { apiKey: "", baseUrl: "", ...stored?.accounts[account] };
    }
    if (stored) {
      ({ mode: this.mode, api: this.api, name: this.name, keepKeys: this.keepKeys } = stored);
      this.#forgotten = new Set(stored.secret);
    }
    this.fitPack();
  }

  fitPack() {
    if (this.mode === "replay" && !this.mob.site.replay) this.mode = "team";
  }

  /** The id that overrides every profile, or null. */
  get model() {
    if (this.mode === "rehearsal") return "rehearsal";
    const name = this.name.trim();
    if (this.mode !== "one") return null;
    return name.startsWith(`${this.api}/`) ? name : `${this.api}/${name}`;
  }

  /** @param {string | null} model */
  accountsFor(model) {
    const accounts = new Set((model ? [model] : this.mob.site.providers).map(accountOf));
    return [...accounts].filter((account) => Object.hasOwn(PROVIDERS, account));
  }

  /**
   * The runtime cannot know this of a server that may take no key: it would call it, and fail.
   * @param {Run} run
   */
  lacksKey(run) {
    return this.accountsFor(run.model).some((a) => this.#forgotten.has(a));
  }

  /**
   * The visitor has seen the fields of these accounts, so what they hold is meant.
   * @param {string | null} model
   */
  confirm(model) {
    for (const account of this.accountsFor(model)) this.#forgotten.delete(account);
    this.#save();
  }

  /**
   * Make a call with the runtime set up for a new run, or for going on with `run`. A mob keeps the
   * model that was set when it opened, so such calls take turns.
   * @type {(run: Run | null, call: () => Promise<any>) => Promise<any>}
   */
  using(run, call) {
    return this.#inTurn(() => this.#apply(run).then(call));
  }

  /** @param {Run | null} run */
  #apply(run) {
    const given = Object.entries(this.accounts)
      .map(([account, { apiKey, baseUrl }]) => [account, apiKey.trim(), baseUrl.trim()])
      .filter(([, apiKey, baseUrl]) => apiKey || baseUrl)
      .map(([account, apiKey, baseUrl]) => [
        account,
        { apiKey: apiKey || undefined, baseUrl: baseUrl || undefined },
      ]);
    const model = run ? run.model : this.model;
    // What the host page has configured stands until the visitor chooses otherwise.
    const settings = this.#applied;
    if (given.length || settings.providers) settings.providers = Object.fromEntries(given);
    if ((model && model !== "page") || "model" in settings) settings.model = model;
    if (this.mode === "replay" || "replay" in settings)
      settings.replay = !run && this.mode === "replay";
    return this.mob.configure(settings);
  }

  /** @param {boolean} keep */
  keep(keep) {
    this.keepKeys = keep;
    this.#save();
  }

  #save() {
    const { mode, api, name, keepKeys } = this;
    const secret = new Set(this.#forgotten);
    const accounts = structuredClone(this.accounts);
    for (const [account, kept] of keepKeys ? [] : Object.entries(accounts)) {
      const secretUrl = /[@?]/.test(kept.baseUrl);
      if (kept.apiKey || secretUrl) secret.add(account);
      accounts[account] = { apiKey: "", baseUrl: secretUrl ? "" : kept.baseUrl };
    }
    const stored = { mode, api, name, keepKeys, accounts, secret: [...secret] };
    this.notKept = !remember("localStorage", "models", stored) && keepKeys;
  }
}

/** @param {Models} models */
export function modelChoice(models) {
  const choices = [
    ["team", "Team’s models", "As the author chose"],
    ["one", "One model", "Yours, or a local one"],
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
        : keyFields(models, models.model)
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

/** @type {(models: Models, model: string | null) => unknown} */
export function keyFields(models, model) {
  const accounts = models.accountsFor(model);
  const { proxy } = models.mob.site;
  const typed = accounts.some((account) => !proxy.includes(account)) || models.keepKeys;
  return html`${accounts.map((account) => accountFields(models, account, proxy.includes(account)))}
  ${
    typed
      ? html`<div>
        <label class="check">
          <input type="checkbox" .checked=${models.keepKeys}
            @change=${(/** @type {any} */ e) => models.keep(e.target.checked)} />
          Remember keys on this device
        </label>
        <p class="hint indented">
          ${
            models.notKept
              ? "This browser does not let the page store them, so they stay in memory."
              : models.keepKeys
                ? `Stored unencrypted, where any page of ${location.host} can read them.`
                : "Keys go only to their provider, and are forgotten when this page closes."
          }
        </p>
      </div>`
      : nothing
  }`;
}

/** @type {(models: Models, account: string, proxied: boolean) => unknown} */
function accountFields(models, account, proxied) {
  const { label, url } = PROVIDERS[account];
  const values = models.accounts[account];
  if (proxied && !values.apiKey && !values.baseUrl) {
    return html`<p class="hint with-icon">${icon("key")} This site’s server holds the ${label} key.</p>`;
  }
  return html`<div class="pair">
    <label class="field"><span>${label} key</span>
      <input type="password" class="key" autocomplete="off" .value=${values.apiKey}
        placeholder=${account === "ollama" || values.baseUrl ? "If the server needs one" : nothing}
        @input=${(/** @type {any} */ e) => (values.apiKey = e.target.value)} />
    </label>
    <label class="field"><span>${label} address <small>optional</small></span>
      <input type="url" spellcheck="false" placeholder=${url} .value=${values.baseUrl}
        @input=${(/** @type {any} */ e) => (values.baseUrl = e.target.value)} />
    </label>
  </div>`;
}
