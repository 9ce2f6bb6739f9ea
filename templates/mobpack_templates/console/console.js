// <mob-console>: connects to a runtime, in this page or behind a gateway, and draws the app.

import { html, nothing, render } from "./vendor/lit-html.js";
import { parse } from "./vendor/json.js";
import { App } from "./app.js";
import { frame } from "./frame.js";
import { REDRAW_MS } from "./limits.js";
import { Models } from "./models.js";
import { Place } from "./place.js";
import { explain, icon, isSealed, notice, onSubmit, typed } from "./ui.js";

/** @import { GatewayClient } from "./client.js" */

const SHEETS = ["base.css", "console.css", "run.css", "text.css"];

class MobConsole extends HTMLElement {
  /** @type {Mob | Promise<Mob> | undefined} */
  #mob;
  /** @type {Progress | undefined} */
  #progress;
  /** @type {GatewayClient | null} */
  #gateway = null;
  /** @type {App | null} */
  #app = null;
  /** @type {Failure | null} Why there is no runtime to talk to. */
  #failure = null;
  #root = this.attachShadow({ mode: "open" });
  #styled;
  #connections = 0;
  #dragging = false;
  #pageTitle = document.title;
  #shownTitle = this.#pageTitle;
  #frame = 0;
  #timer = 0;
  /** @type {{selector: string, onlyIfLost: boolean} | null} */
  #toFocus = null;

  constructor() {
    super();
    // The page may have set these before this class was defined.
    for (const name of /** @type {const} */ (["mob", "progress"])) {
      const early = Object.getOwnPropertyDescriptor(this, name);
      if (early && Reflect.deleteProperty(this, name)) this[name] = early.value;
    }
    this.#styled = Promise.all(SHEETS.map((name) => this.#addSheet(name)));
    // Handlers only change state; drawing follows.
    for (const type of ["click", "input", "change", "submit"]) {
      this.#root.addEventListener(type, () => this.#redraw());
    }
    // A quick second key must meet what the first one made, such as a form without a required field.
    this.#root.addEventListener("keydown", () => this.#frame && this.#draw(), { capture: true });
    this.#acceptDrops();
    this.#draw();
  }

  get mob() {
    return this.#mob;
  }

  set mob(mob) {
    this.#mob = mob;
    if (this.#connections && this.isConnected) this.#connect();
  }

  get progress() {
    return this.#progress;
  }

  set progress(progress) {
    this.#progress = progress;
    if (this.#app) this.#app.progress = progress;
    this.#redraw();
  }

  connectedCallback() {
    for (const [type, listener] of this.#listeners()) addEventListener(type, listener);
    // Later, so that a script which has just made the element can still give it a mob.
    setTimeout(() => this.isConnected && !this.#app && this.#connect());
  }

  disconnectedCallback() {
    for (const [type, listener] of this.#listeners()) removeEventListener(type, listener);
    setTimeout(() => this.isConnected || this.#disconnect());
  }

  #listeners() {
    return Object.entries({
      hashchange: this.#followAddress,
      storage: this.#followOtherTab,
      pagehide: this.#keepDrafts,
      visibilitychange: this.#keepDrafts, // a phone may end a hidden page without a word
    });
  }

  /** Opening a link with a token in a tab that has the page already loads nothing. */
  #followAddress = () => (this.#gateway?.takeTokenFromAddress() ? this.#connect() : this.#app?.followPlace());

  #keepDrafts = () => this.#app?.closed || this.#app?.keepDrafts();

  get #isWholePage() {
    const hasOtherMain = [...document.querySelectorAll("main")].some((main) => !this.contains(main));
    return this.parentElement === document.body && !hasOtherMain;
  }

  #followOtherTab = () => {
    this.#app?.models?.readKeepKeys();
    this.#redraw();
  };

  /** @param {string} name */
  #addSheet(name) {
    const href = import.meta.resolve(new URL(name, import.meta.url).href);
    const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
    this.#root.append(link);
    return new Promise((settled) => (link.onload = link.onerror = settled));
  }

  #disconnect() {
    this.#app?.close();
    this.#app = this.#failure = null;
    return ++this.#connections;
  }

  async #connect() {
    const connection = this.#disconnect();
    /** @param {Failure} error */
    const fail = async (error) => {
      await this.#styled;
      if (connection !== this.#connections) return;
      this.#app?.close();
      this.#failure = error;
      this.#redraw();
    };
    try {
      const endpoint = this.getAttribute("endpoint");
      const starting = endpoint === null ? Promise.resolve((this.#mob ??= this.#loadMob())) : null;
      starting?.catch(() => {}); // it is awaited below
      await this.#styled;
      if (connection !== this.#connections) return;
      // The build's outline of the team lets the form be drawn before the runtime has started.
      const outline = starting && this.getAttribute("outline");
      if (outline) this.#begin(parse(outline));
      const mob = await starting;
      mob?.closed.then((error) => fail(error ?? { message: "the page has closed this team" }));
      const client = mob ?? (await this.#gatewayAt(String(endpoint)));
      if (mob?.localModel || isSealed()) await import("./in-page.js");
      const [pack, caller] = await Promise.all([client.rpc("pack/info"), mob ? null : client.rpc("initialize")]);
      if (connection !== this.#connections) return;
      const app = this.#app ?? this.#begin(mob, pack);
      const gateway = mob ? null : this.#gateway;
      const knownStart = gateway?.serverStart ?? null;
      await app.connect({ client, pack, mob, caller });
      if (gateway) (await import("./server-news.js")).followServer(app, gateway, knownStart);
    } catch (error) {
      fail(/** @type {Failure} */ (error));
    }
  }

  /**
   * @param {Mob | null} mob Or an outline, which has what the form reads of one.
   * @param {Pack} [pack]
   */
  #begin(mob, pack = /** @type {Mob} */ (mob).info) {
    const app = new App({
      pack,
      screen: { redraw: this.#redraw, focus: this.#focus },
      place: new Place(this.#isWholePage),
      models: mob && !this.hasAttribute("fixed-model") ? new Models(mob) : null,
      isInPage: mob !== null,
    });
    app.progress = this.#progress;
    this.#app = app;
    this.#draw();
    return app;
  }

  /** Imported here, so that it stays out of a site's first download. @param {string} endpoint */
  async #gatewayAt(endpoint) {
    const { GatewayClient } = await import("./client.js");
    return (this.#gateway ??= new GatewayClient(endpoint));
  }

  async #loadMob() {
    /** @type {Api} */
    const { loadMob } = await import(new URL("../../mobpack.js", import.meta.url).href);
    return loadMob({ onProgress: (progress) => (this.progress = progress) });
  }

  #acceptDrops() {
    /** @param {DragEvent} event */
    const track = (event) => {
      const app = this.#app;
      if (!(app?.mob || app?.fileChoice) || !event.dataTransfer?.types.includes("Files")) return;
      const files = [...event.dataTransfer.files];
      const isTaken = event.defaultPrevented; // by a field
      if (event.type === "drop" && files.length && !isTaken) app.takeDrop(files);
      event.preventDefault();
      this.#dragging = event.type === "dragover" && !app.fileChoice;
      this.#redraw();
    };
    this.addEventListener("dragover", track);
    this.addEventListener("dragleave", track);
    this.addEventListener("drop", track);
  }

  #redraw = (soon = false) => {
    if (soon) this.#timer ||= setTimeout(this.#redraw, REDRAW_MS);
    else this.#frame ||= requestAnimationFrame(() => this.#draw());
  };

  /** @param {string} selector */
  #focus = (selector, onlyIfLost = false) => {
    // Only a visitor who is using the console has their focus moved by it.
    if (this.#root.activeElement) this.#toFocus = { selector, onlyIfLost };
    this.#redraw();
  };

  #draw() {
    clearTimeout(this.#timer);
    cancelAnimationFrame(this.#frame);
    this.#frame = this.#timer = 0;
    render(this.#view(), this.#root);
    if (this.#app && this.#isWholePage) this.#showHeadline(this.#app);
    const dialog = this.#root.querySelector("dialog");
    if (dialog && dialog.open !== Boolean(this.#app?.dialog)) {
      if (dialog.open) dialog.close();
      else dialog.showModal();
    }
    const wanted = this.#toFocus;
    this.#toFocus = null;
    if (!wanted || (wanted.onlyIfLost && this.#root.activeElement?.checkVisibility())) return;
    const target = /** @type {HTMLElement?} */ (this.#root.querySelector(wanted.selector));
    target?.focus();
    if (target?.matches("input")) target.scrollIntoView({ block: "nearest" }); // with what is said below it
  }

  /** @param {App} app */
  #showHeadline({ headline, pack }) {
    const own = this.#gateway ? pack.name : this.#pageTitle;
    const title = [headline, own].filter(Boolean).join(" · ");
    if (title !== this.#shownTitle) document.title = this.#shownTitle = title;
  }

  #view() {
    const isWholePage = this.#isWholePage;
    /** @param {unknown} content */
    const alone = (content) =>
      html`<div class="alone" role=${isWholePage ? "main" : nothing}>${content}</div>`;
    if (this.#gateway?.locked && (this.#failure || this.#app)) {
      return alone(this.#tokenForm(this.#gateway));
    }
    if (this.#failure) return alone(this.#failureView(this.#failure));
    if (this.#app) {
      return html`${frame(this.#app, isWholePage)}
      ${
        this.#dragging
          ? html`<div class="drop">${icon("pack")} Drop a .mobpack to check and open it</div>`
          : nothing
      }`;
    }
    if (this.querySelector("progress")) return html`<slot></slot>`;
    return html`<slot></slot>${alone(
      html`<div class="stack loading">
          <progress aria-labelledby="step" value=${this.#progress?.fraction ?? nothing}></progress>
          <p id="step" class="hint">${this.#progress?.label ?? "Loading"}</p>
        </div>`,
    )}`;
  }

  /** @param {Failure} error */
  #failureView(error) {
    const retry = () => (this.#gateway ? this.#connect() : location.reload());
    return html`<div class="card padded stack">
      <h1>${this.#app?.isReady ? "The team has stopped" : "This team cannot start"}</h1>
      ${notice("error", explain(error))}
      <div><button class="primary" @click=${retry}>${this.#gateway ? "Try again" : "Reload"}</button></div>
    </div>`;
  }

  /** @param {GatewayClient} gateway */
  #tokenForm(gateway) {
    const unlock = onSubmit((form) => {
      gateway.token = typed(form, "token");
      this.#connect();
    });
    return html`<form class="card padded stack" @submit=${unlock}>
      <h1>This gateway needs a token</h1>
      ${gateway.token ? notice("error", "The gateway did not accept that token.") : nothing}
      <div>
        <label class="field"><span>Access token</span>
          <input name="token" type="password" autocomplete="off" required />
        </label>
        <p class="hint">Ask whoever runs the gateway. It is kept until you close this tab.</p>
      </div>
      <div><button class="primary">Connect</button></div>
    </form>`;
  }
}

if (!customElements.get("mob-console")) customElements.define("mob-console", MobConsole);
