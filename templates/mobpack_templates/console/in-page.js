// What the visitor is told of a site's own model, and of its seal. Only a site with either loads this.

import { html, nothing, render } from "./vendor/lit-html.js";
import { explain, icon, notice, sizeOf } from "./ui.js";

class MobLocalModel extends HTMLElement {
  /** @type {LocalModel | null} */
  #model = null;
  #frame = 0;

  /** @param {LocalModel} model */
  set model(model) {
    if (model === this.#model) return;
    this.#model = model;
    this.#draw();
    if (this.isConnected) this.connectedCallback();
  }

  connectedCallback() {
    this.#model?.addEventListener("change", this.#redraw);
  }

  disconnectedCallback() {
    this.#model?.removeEventListener("change", this.#redraw);
  }

  #redraw = () => {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  };

  #draw() {
    this.#frame = 0;
    const model = this.#model;
    if (!model) return;
    // Beside a run it speaks only while the run waits for it.
    const content = progressOf(model) ?? (this.hasAttribute("quiet") ? null : factsOf(model));
    this.hidden = !content;
    render(content, this);
  }
}

/** @param {LocalModel} model */
function progressOf({ name, stage, bytes, heldBytes }) {
  if (stage !== "downloading" && stage !== "loading") return null;
  const isLoading = stage === "loading";
  const label = isLoading ? `Loading ${name}` : `Getting ${name}: ${sizeOf(heldBytes)} of ${sizeOf(bytes)}`;
  return html`<progress aria-label="The model" value=${isLoading ? nothing : heldBytes / bytes}></progress>
    <p class="hint">${label}</p>`;
}

/** @param {LocalModel} model */
function factsOf({ name, bytes, heldBytes, usesGpu, obstacle }) {
  if (obstacle) return notice("warning", explain({ message: obstacle }));
  const speed = usesGpu ? "on this device’s GPU" : "on this device’s processor, which is slow";
  const cost =
    heldBytes < bytes
      ? html`The first run downloads <b>${sizeOf(bytes - heldBytes)}</b>, which this browser keeps.`
      : `This browser has all ${sizeOf(bytes)} of it.`;
  return html`<p class="hint"><bdi>${name}</bdi> runs ${speed}. ${cost}</p>`;
}

class MobSealed extends HTMLElement {
  connectedCallback() {
    render(
      html`<div class="signer completed">
        ${icon("lock")}
        <div>
          <b>This page is sealed</b>
          <span>
            It has cut itself off from the network, so the team can send your input nowhere, not even to this
            site. That rests on whoever hosts the page, who could change it.
          </span>
        </div>
      </div>`,
      this,
    );
  }
}

if (!customElements.get("mob-local-model")) {
  customElements.define("mob-local-model", MobLocalModel);
  customElements.define("mob-sealed", MobSealed);
}
