// The form of a dialog that does one thing, or is dismissed.

import { html } from "./vendor/lit-html.js";
import { onSubmit } from "./ui.js";

/** @typedef {import("./app.js").App} App */

/** @type {(app: App, verb: string, fields: unknown, act: (form: HTMLFormElement) => Promise<unknown>) => unknown} */
export function actionForm(app, verb, fields, act) {
  const submit = onSubmit((form) =>
    app.attempt(verb, async () => {
      await act(form);
      app.showDialog(null);
    }),
  );
  return html`<form class="stack" @submit=${submit}>
    ${fields}
    <div class="actions">
      <button type="button" @click=${() => app.showDialog(null)}>Not now</button>
      <button class="primary" aria-disabled=${app.busy.has(verb)}>${verb}</button>
    </div>
  </form>`;
}
