// What waits for a person: approvals and questions.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { AnswerForm } from "./answer-form.js";
import { ROWS } from "./limits.js";
import { explain, inWords, notice, onSubmit, typed } from "./ui.js";
import { literal, markdown } from "./values.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */

/** @type {WeakMap<Watch, Map<string, AnswerForm>>} By question. */
const answerForms = new WeakMap();

/** @type {(app: App, watch: Watch) => unknown} */
export function asks(app, watch) {
  return html`${repeat(
    watch.approvals.slice(0, ROWS),
    (asked) => asked.call_id,
    (asked) => approval(app, watch, asked),
  )}
  ${repeat(
    watch.questions.slice(0, ROWS),
    (asked) => asked.question_id,
    (asked) => question(app, watch, asked),
  )}`;
}

/** @type {(watch: Watch, identity: string) => string} */
function asker(watch, identity) {
  const isStep = !watch.members.has(identity) && watch.steps.steps.has(identity);
  return isStep ? `Step ${identity}` : watch.nameOf(identity);
}

/** Who can answer, if the visitor cannot. @type {(app: App, watch: Watch, method: string) => unknown} */
function whyNot(app, watch, method) {
  if (!app.may(method)) return html`<p class="hint">This waits for whoever runs the server.</p>`;
  if (watch.run.status !== "running" || watch.isDrivenHere) return null;
  if (!app.mob) return html`<p class="hint">Answer this in the terminal or program that is running it.</p>`;
  return html`<p class="hint">Answer this in the tab that is running it, or close that tab.</p>`;
}

/** @type {(app: App, watch: Watch, asked: Approval) => unknown} */
function approval(app, watch, { call_id, identity, tool, arguments: given }) {
  /** @type {(approve: boolean, reason: string) => unknown} */
  const decide = (approve, reason) =>
    app.attempt(`decide ${call_id}`, async () => {
      await watch.act("approval/decide", { call_id, approve, reason });
      watch.approvals = watch.approvals.filter((other) => other.call_id !== call_id);
      app.screen.focus(".title");
    });
  // The second half of a double click would land on the next call, which has moved up.
  const approve = (/** @type {MouseEvent} */ event) => event.detail > 1 || decide(true, "");
  // Enter in the reason denies; approving takes the button.
  return html`<form class="card ask approval" aria-label="Approval for ${tool}"
    @submit=${onSubmit((form) => decide(false, typed(form, "reason")))}>
    <h2>${asker(watch, identity)} asks to run <code>${tool}</code></h2>
    ${literal(given)}
    ${
      whyNot(app, watch, "approval/decide") ??
      html`<div class="actions">
        <input name="reason" aria-label="Reason for denying" placeholder="Why not?" autocomplete="off" />
        <button>Deny</button>
        <button type="button" class="primary" @click=${approve}>Approve</button>
      </div>`
    }
  </form>`;
}

/** @type {(watch: Watch, asked: Question) => AnswerForm} */
function formFor(watch, asked) {
  const forms = answerForms.get(watch) ?? new Map();
  answerForms.set(watch, forms);
  if (!forms.has(asked.question_id)) forms.set(asked.question_id, new AnswerForm(watch.run.run_id, asked));
  return forms.get(asked.question_id);
}

/** @type {(app: App, watch: Watch, asked: Question) => unknown} */
function question(app, watch, asked) {
  const { question_id, identity, text } = asked;
  const form = formFor(watch, asked);
  const action = `answer ${question_id}`;
  const answer = async () => {
    form.error = null;
    try {
      await watch.act("question/answer", { question_id, value: form.value() });
    } catch (error) {
      const { code, message } = /** @type {Failure} */ (error);
      if (code === "missing_key") throw error; // said beside the key's form, until that is sent
      form.error = { message: message.replace(` to ${question_id}`, "") }; // the form shows which
      return;
    }
    form.forgetDraft();
    watch.questions = watch.questions.filter((other) => other.question_id !== question_id);
    app.screen.focus(".title");
  };
  return html`<form class="card padded stack ask question" aria-label="Question from ${watch.nameOf(identity)}"
    @submit=${onSubmit(() => app.attempt(action, answer))}>
    <h2>${watch.members.has(identity) ? `${inWords(watch.nameOf(identity))} asks you` : "The team asks you"}</h2>
    ${markdown(text)}
    ${
      whyNot(app, watch, "question/answer") ??
      html`${form.view()} ${form.error ? notice("error", explain(form.error)) : nothing}
      <div class="actions"><button class="primary" aria-disabled=${app.busy.has(action)}>Send answer</button></div>`
    }
  </form>`;
}
