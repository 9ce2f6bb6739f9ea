// The visitor's choice of model, their addresses and keys, and what the runtime is told of them.

import { changeSettings, isSecret, publicUrl, readSettings, tidyUrl, withLogin } from "./settings.js";
import { takingTurns } from "./turns.js";
import { hasRoles, isSealed } from "./ui.js";

/** @import { Addresses, Login, Settings } from "./settings.js" */

/** @type {Record<string, {label: string, example: string, url: string}>} */
export const PROVIDERS = {
  anthropic: { label: "Anthropic", example: "claude-sonnet-4-6", url: "https://api.anthropic.com" },
  openai: { label: "OpenAI", example: "gpt-5.5", url: "https://api.openai.com/v1" },
  gemini: {
    label: "Gemini",
    example: "gemini-2.5-flash",
    url: "https://generativelanguage.googleapis.com",
  },
  ollama: { label: "Ollama", example: "llama3.2", url: "http://127.0.0.1:11434" },
};

/** The address of a run that went through the site's server. */
export const PROXY = "proxy";

/** @param {string} model A provider's name, or a model's id. */
export const accountOf = (model) => model.split("/")[0].replace("openai-responses", "openai");

/** One account's address and key, in the form for a new run or for a stored one. */
export class Entry {
  /** @type {string | null} A key that was typed for `url`, and is not yet in use. */
  draft = null;
  /** Whether a change of address has emptied the key's box. */
  leftKey = false;
  /** Whether the run had a key or a query, which the runtime has not been given. */
  lacksSecret = false;
  /** Whether the visitor has seen these fields and gone on, so that an empty key is meant. */
  confirmed = false;
  #models;

  /**
   * @param {Models} models
   * @param {{account: string, url: string, began?: string | null}} fields
   */
  constructor(models, { account, url, began = null }) {
    this.#models = models;
    this.account = account;
    this.url = url;
    /** The address that the run keeps, if it has one. */
    this.began = began;
  }

  get login() {
    const url = tidyUrl(this.url);
    return this.#models.logins.find((login) => login.account === this.account && login.url === url);
  }

  get key() {
    return this.draft ?? this.login?.apiKey ?? "";
  }

  /** Whether the address in the box is not the one that the run keeps. */
  get hasMoved() {
    return this.began !== null && publicUrl(this.url) !== publicUrl(this.began);
  }

  /** @param {string} url */
  moveTo(url) {
    if (tidyUrl(url) !== tidyUrl(this.url)) {
      this.leftKey ||= Boolean(this.key);
      this.draft = null;
    }
    this.url = url;
  }
}

export class Models {
  /** Whether the browser refused to keep the keys. */
  notKept = false;
  /** @type {Entry[]} For a new run. */
  #entries;
  /** @type {Map<string, Entry[]>} For stored runs, by mob. */
  #runEntries = new Map();
  /** @type {Pick<Settings, "choice" | "urls">} As this tab last read or stored them. */
  #saved;
  #earlier;
  /** @type {Parameters<Mob["configure"]>[0]} */
  #applied = {};
  #inTurn = takingTurns();

  /** @param {Mob} mob Until the runtime has started, the page's outline of it. */
  constructor(mob) {
    const { choice, urls, keepKeys, logins, earlier } = readSettings();
    this.mob = mob;
    this.mode = mob.localModel && choice.mode === "team" ? "local" : choice.mode;
    this.api = choice.api;
    this.name = choice.name;
    this.keepKeys = keepKeys;
    this.logins = logins;
    this.#earlier = earlier;
    this.#entries = Object.keys(PROVIDERS).map(
      (account) => new Entry(this, { account, url: urls[account] ?? "" }),
    );
    this.fitPack();
    this.#saved = this.#inForm();
  }

  /** @param {Mob} mob The runtime, which has started. */
  use(mob) {
    this.mob = mob;
    this.fitPack();
  }

  /** Choose for a new run what `run` used, with the addresses and keys now in its fields. @param {Run} run */
  adopt(run) {
    const [api, ...name] = run.model?.split("/") ?? [];
    if (api === undefined) this.mode = "team";
    else if (api === "rehearsal") this.mode = api;
    else if (Object.hasOwn(PROVIDERS, accountOf(api))) Object.assign(this, { mode: "one", api, name: name.join("/") });
    for (const { account, url, draft } of this.entriesFor(run)) {
      const entry = this.#entries.find((each) => each.account === account);
      if (entry && url !== PROXY) Object.assign(entry, { url, draft });
    }
    this.#runEntries.delete(run.mob_id);
  }

  /** A fresh one, after the stored settings were erased. The runtime loses the keys that this gave it. */
  forgotten() {
    const settings = this.#applied.providers ? { ...this.#applied, providers: {} } : this.#applied;
    const fresh = new Models(this.mob);
    fresh.#applied = settings;
    fresh.using(null, async () => {}).catch(() => {});
    return fresh;
  }

  fitPack() {
    if (this.mode === "replay" && !this.mob.site.replay) this.mode = "team";
    if (this.mode === "one" && isSealed() && this.mob.localModel) this.mode = "local";
    if (this.mode === "local" && !this.mob.localModel) this.mode = "team";
    if (!hasRoles(this.mob.info)) this.mode = "team";
  }

  /** The id that overrides every profile, or null. */
  get model() {
    if (this.mode === "rehearsal" || this.mode === "local") return this.mode;
    const name = this.name.trim();
    if (this.mode !== "one") return null;
    return name.startsWith(`${this.api}/`) ? name : `${this.api}/${name}`;
  }

  /** Those that `run` needs, or else a new run. @param {Run | null} run */
  entriesFor(run) {
    const model = run ? run.model : this.model;
    const accounts = (model ? [model] : this.mob.site.providers).map(accountOf);
    const entries = run ? (this.#runEntries.get(run.mob_id) ?? []) : this.#entries;
    return entries.filter((entry) => accounts.includes(entry.account));
  }

  /** @param {Run} run */
  async lacksKey(run) {
    await this.readAddresses(run);
    return this.entriesFor(run).some((entry) => entry.lacksSecret && !entry.login && !entry.confirmed);
  }

  /** @param {Run} run */
  async readAddresses({ mob_id }) {
    /** @type {{addresses: Addresses | null}} */
    const { addresses } = await this.mob.rpc("site/addresses", { mob_id });
    const before = this.#runEntries.get(mob_id);
    const entries = this.#entries.map(({ account, url: inForm }, at) => {
      const known = (addresses ?? this.#earlier)?.[account];
      const url = known?.url ?? inForm;
      const began = addresses && url;
      const entry = before?.[at].began === began ? before[at] : new Entry(this, { account, url, began });
      entry.lacksSecret = Boolean(known?.lacks_secret);
      if (entry.url.endsWith("?")) {
        const isWhole = (/** @type {Login} */ login) =>
          login.account === account && publicUrl(login.url) === entry.url;
        entry.url = this.logins.findLast(isWhole)?.url ?? entry.url;
      }
      return entry;
    });
    this.#runEntries.set(mob_id, entries);
  }

  /**
   * The visitor has sent the form for `run`, or for a new run. Throws for another address.
   * @param {Run | null} run
   */
  confirm(run) {
    const entries = this.entriesFor(run);
    for (const { began, url } of entries) {
      if (began?.endsWith("?") && (publicUrl(url) !== began || url === began)) {
        throw new Error(`this run began at ${began.slice(0, -1)}; enter that address with its query`);
      }
    }
    for (const entry of entries) entry.confirmed = true;
    const entered = this.#takeDrafts(entries);
    this.#save((stored) => (stored.logins = entered.reduce(withLogin, stored.logins)));
  }

  /** @type {(keep: boolean, run: Run | null) => void} */
  keep(keep, run) {
    this.keepKeys = keep;
    this.#takeDrafts(this.entriesFor(run));
    this.#save((stored) => {
      stored.keepKeys = keep;
      stored.logins = this.logins.reduce(withLogin, stored.logins);
      for (const { account, url } of this.#entries) {
        if (isSecret(url)) stored.urls[account] ||= tidyUrl(url);
      }
    });
  }

  /** Another tab may have changed it. */
  readKeepKeys() {
    this.keepKeys = readSettings().keepKeys;
  }

  /** Returns the logins that have changed. @param {Entry[]} entries */
  #takeDrafts(entries) {
    const entered = entries
      .filter(({ draft, login, url }) => draft !== null || (!login && isSecret(url) && !url.endsWith("?")))
      .map(({ account, url, key }) => ({ account, url: tidyUrl(url), apiKey: key.trim() }));
    this.logins = entered.reduce(withLogin, this.logins);
    for (const entry of entries) Object.assign(entry, { draft: null, leftKey: false });
    return entered;
  }

  #inForm() {
    const urls = Object.fromEntries(this.#entries.map(({ account, url }) => [account, tidyUrl(url)]));
    return { choice: { mode: this.mode, api: this.api, name: this.name }, urls };
  }

  /**
   * Stores only what was changed in this tab, since the rest may be newer in another.
   * @param {(stored: Settings) => void} changeKeys
   */
  #save(changeKeys) {
    const { choice, urls } = this.#inForm();
    const isStored = changeSettings((stored) => {
      if (JSON.stringify(choice) !== JSON.stringify(this.#saved.choice)) stored.choice = choice;
      for (const [account, url] of Object.entries(urls)) {
        if (url !== this.#saved.urls[account]) stored.urls[account] = url;
      }
      changeKeys(stored);
    });
    this.#saved = { choice, urls };
    if (isStored) this.readKeepKeys();
    this.notKept = !isStored && this.keepKeys;
  }

  /**
   * Make a call with the runtime set up for a new run, or for going on with `run`. A mob keeps the
   * model and addresses that were set when it opened, so such calls take turns.
   * @type {(run: Run | null, call: () => Promise<any>) => Promise<any>}
   */
  using(run, call) {
    return this.#inTurn(async () => {
      const isReady = run && !(await this.lacksKey(run));
      await this.#apply(run);
      const answer = await call();
      // A run that was stored without addresses keeps those that it has just been given.
      if (isReady) await this.mob.rpc("site/keep_addresses", { mob_id: run.mob_id });
      return answer;
    });
  }

  /** @param {Run | null} run */
  #apply(run) {
    const entries = (run && this.#runEntries.get(run.mob_id)) ?? this.#entries;
    // The runtime knows a stored run's addresses, and needs only their keys.
    const given = entries.filter(
      ({ began, login, confirmed }) => began === null || (began !== PROXY && (login || confirmed)),
    );
    const providers = given.map(({ account, url, login }) => [
      account,
      { baseUrl: tidyUrl(url) || undefined, apiKey: login?.apiKey || undefined },
    ]);
    const model = run ? run.model : this.model;
    // What the host page has configured stands until the visitor chooses otherwise.
    const settings = this.#applied;
    if (settings.providers || given.some(({ url, login }) => tidyUrl(url) || login))
      settings.providers = { ...settings.providers, ...Object.fromEntries(providers) };
    if ((model && model !== "page") || "model" in settings || this.mob.localModel) settings.model = model;
    if (this.mode === "replay" || "replay" in settings)
      settings.replay = !run && this.mode === "replay";
    return this.mob.configure(settings);
  }
}
