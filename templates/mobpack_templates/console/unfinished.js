// What is under way in a conversation: a model that is slow, a reply cut off, messages that wait.

import { html, nothing } from "./vendor/lit-html.js";
import { QUIET_MS } from "./limits.js";
import { icon, lasting, notice } from "./ui.js";
import { markdown } from "./values.js";

/** @import { Conversation } from "./conversation.js" */

/** Of all members, a call that is being tried again, or else the longest silence. */
export function holdUp(/** @type {import("./watch.js").Watch} */ watch) {
  const waits = [...watch.members.values()]
    .filter((member) => member.busy)
    .map((member) => watch.conversation(member.identity).reply)
    .filter((reply) => reply.awaitedSince)
    .sort((a, b) => a.awaitedSince - b.awaitedSince);
  const wait = waits.find((reply) => reply.delay) ?? waits[0];
  if (!wait || !watch.live) return nothing;
  const waited = Date.now() - wait.awaitedSince;
  if (wait.delay) {
    const why = html`<p class="hint">${wait.delay}</p>`;
    return notice("warning", html`The model has not answered for ${lasting(waited)}. ${why}`);
  }
  if (waited < QUIET_MS) return nothing;
  return notice("info", `The model has sent nothing for ${lasting(waited)}. It may be thinking, or busy.`);
}

/** @param {Conversation} conversation */
export function cutOffReply({ cutOff }) {
  if (!cutOff) return nothing;
  return html`<div class="cut-off">
    ${markdown(cutOff)}
    <p class="hint with-icon">${icon("interrupted")} This reply was interrupted, and will be written again.</p>
  </div>`;
}

/** @param {Conversation} conversation */
export function queuedMessages({ queued }) {
  return [...queued.values()].map(
    (text) => html`<div class="heard queued">${markdown(text)}<small>Waits for its turn</small></div>`,
  );
}
