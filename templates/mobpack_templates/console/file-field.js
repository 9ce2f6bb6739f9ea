// An input that takes files: a place to drop them, a picker, and the list of those chosen.

import { html, nothing } from "./vendor/lit-html.js";
import { Shown, explain, icon, iconButton, notice, sizeOf } from "./ui.js";

export class FileChoice {
  /** @type {File[]} */
  files = [];
  /** @type {Failure | null} */
  error = null;
  #isUnderDrag = false;
  #shown = new Shown();

  /** @param {boolean} takesSeveral */
  constructor(takesSeveral) {
    this.takesSeveral = takesSeveral;
  }

  /** @param {Iterable<File>} given */
  add(given) {
    const files = [...given];
    this.error = null;
    if (this.takesSeveral) this.files = this.files.concat(files);
    else if (files.length > 1) this.error = { message: `this takes one file, not ${files.length}` };
    else if (files.length) this.files = files;
  }

  /** @type {(id: string, label: unknown, hint: unknown) => unknown} */
  view(id, label, hint) {
    /** @param {Event & {target: HTMLInputElement}} event */
    const choose = ({ target }) => {
      this.add(target.files ?? []);
      target.value = ""; // or the same file could not be chosen again
    };
    /** @param {DragEvent} event */
    const track = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      this.#isUnderDrag = event.type === "dragover";
      if (event.type === "drop") this.add(event.dataTransfer.files);
    };
    return html`<div class="field" role="group" aria-labelledby="${id}-label">
      <span id="${id}-label">${label}</span>
      <label class="zone ${this.#isUnderDrag ? "over" : ""}" @dragover=${track} @dragleave=${track} @drop=${track}>
        ${icon("upload")}
        <span>${this.takesSeveral ? "Drop files here, or choose them" : "Drop a file here, or choose one"}</span>
        <input class="unseen" id=${id} type="file" ?multiple=${this.takesSeveral} @change=${choose} />
      </label>
      ${
        this.files.length
          ? html`<ul class="files">${this.files.slice(0, this.#shown.count).map((file, at) => this.#row(file, at))}</ul>`
          : nothing
      }
      ${this.#shown.more(this.files.length)} ${hint}
      ${this.error ? notice("error", explain(this.error)) : nothing}
    </div>`;
  }

  /** @type {(file: File, at: number) => unknown} */
  #row(file, at) {
    const remove = () => {
      this.files = this.files.toSpliced(at, 1);
      this.error = null;
    };
    return html`<li>
      ${icon("file")}<bdi>${file.name}</bdi><small>${sizeOf(file.size)}</small>
      ${iconButton(`Remove ${file.name}`, "close", remove)}
    </li>`;
  }
}
