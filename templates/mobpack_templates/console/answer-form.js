// The form for one question. What is typed into it outlasts a reload of the tab.

import { html } from "./vendor/lit-html.js";
import { fieldOf, fieldView, fieldsOf, resolved, valuesOf } from "./form.js";
import { recall, remember } from "./storage.js";

/** @type {(runId: string) => Record<string, string[]>} By question, the text of each field. */
const draftsOf = (runId) => recall("sessionStorage", `answers:${runId}`) ?? {};

export class AnswerForm {
  /** @type {Failure | null} Why the last answer was not taken. */
  error = null;
  #runId;
  #questionId;
  #fields;
  #isObject;

  /**
   * @param {string} runId
   * @param {Question} question
   */
  constructor(runId, { question_id, schema }) {
    this.#runId = runId;
    this.#questionId = question_id;
    const named = fieldsOf(schema ?? {});
    this.#isObject = named.length > 0;
    this.#fields = this.#isObject ? named : [onlyField(schema ?? { type: "string" })];
    const draft = draftsOf(runId)[question_id];
    this.#fields.forEach((field, at) => (field.text = draft?.[at] ?? field.text));
  }

  /** Throws an Error that names the field. */
  value() {
    const values = valuesOf(this.#fields);
    return this.#isObject ? values : values.answer;
  }

  forgetDraft() {
    this.#store(undefined);
  }

  view() {
    const keep = () => this.#store(this.#fields.map((field) => field.text));
    return html`<div class="stack" @input=${keep} @change=${keep}>${this.#fields.map(fieldView)}</div>`;
  }

  /** @param {string[] | undefined} draft */
  #store(draft) {
    const drafts = { ...draftsOf(this.#runId), [this.#questionId]: draft };
    remember("sessionStorage", `answers:${this.#runId}`, drafts);
  }
}

/** @param {Record<string, any>} root */
function onlyField(root) {
  const schema = resolved(root, root);
  // A box that was left alone would say "no" for someone who has not chosen.
  const choices = schema.type === "boolean" ? { enum: [true, false] } : {};
  return fieldOf("answer", { ...choices, ...schema }, true);
}
