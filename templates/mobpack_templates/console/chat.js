// A run without a flow, as a chat between the visitor and the team's lead.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { memberState } from "./roster.js";
import { FROM_PEER, FROM_RUNTIME, composer } from "./transcript.js";
import { explain, icon, inWords, notice, standIn } from "./ui.js";
import { cutOffReply, queuedMessages } from "./unfinished.js";
import { markdown, parsed, readable } from "./values.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */

const WORKERS_NAMED = 3;
const FILES_GIVEN = "\n\n[Files given]\n";
const LIST = new Intl.ListFormat("en");

/** @type {WeakMap<Message, unknown>} So that a frame parses nothing again. */
const drawn = new WeakMap();

/** @type {(watch: Watch, files: unknown) => unknown} */
export function chatLog(watch, files) {
  const lead = watch.members.get(watch.lead ?? "");
  return html`<div class="log" role="log" aria-live="off" aria-label="Messages" tabindex="0">
    <div>${lead ? messages(watch, lead) : nothing}${files}</div>
  </div>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
export function chatBox(app, watch) {
  const lead = watch.members.get(watch.lead ?? "");
  const takesMessages = watch.can("mob/send") && lead?.state === "active" && standIn(watch.run) !== "replay";
  return takesMessages ? composer(app, watch, lead.identity) : nothing;
}

/** For a reply that follows the run's end. Null if there is none to stop. @type {(app: App, watch: Watch) => unknown} */
export function stopButton(app, watch) {
  const lead = watch.members.get(watch.lead ?? "");
  if (app.unfolded.details || !lead?.busy || !watch.isDrivenHere || !app.may("mob/hard_cancel")) return null;
  const stop = () => app.attempt("stop", () => watch.act("mob/hard_cancel", { identity: lead.identity }));
  return html`<button @click=${stop}>${icon("stop")} Stop</button>`;
}

/** @type {(watch: Watch, lead: Member) => unknown} */
function messages(watch, lead) {
  const conversation = watch.conversation(lead.identity);
  const all = conversation.messages(lead).filter((message) => bubble(message) !== nothing);
  const first = Math.max(all.length - conversation.shown.count, 0);
  const { text, trouble } = conversation;
  const isSaidAlready = watch.run.error?.message.includes(trouble);
  return html`${conversation.shown.more(all.length, "Show earlier")}
    ${repeat(all.slice(first), (_, at) => first + at, bubble)}
    ${text ? html`<div class="reply streaming">${markdown(text)}</div>` : cutOffReply(conversation)}
    ${text ? nothing : whoWorks(watch)} ${queuedMessages(conversation)}
    ${trouble && !isSaidAlready ? notice("warning", explain({ message: trouble })) : nothing}`;
}

/** What members write to one another is left to the details. @param {Message} message */
function bubble(message) {
  if (!drawn.has(message)) {
    const isHeard = message.role === "user";
    const texts = message.blocks.map((block) => (block.type === "text" ? block.text : ""));
    const text = (isHeard ? withFilesNamed(texts) : texts)
      .filter((text) => text.trim() && !(isHeard && (FROM_PEER.test(text) || FROM_RUNTIME.test(text))))
      .join("\n\n");
    const view = isHeard
      ? html`<div class="heard">${markdown(text)}</div>`
      : html`<div class="reply">${readable(parsed(text))}</div>`;
    drawn.set(message, text ? view : nothing);
  }
  return drawn.get(message);
}

/** What a member is told of a message's files, with all their text, is not the visitor's words. @param {string[]} texts */
function withFilesNamed(texts) {
  const at = texts.findIndex((text) => text.startsWith(FILES_GIVEN));
  if (at < 0) return texts;
  const names = [...texts[at].matchAll(/^- in\/(.*) \(/gm)].map(([, name]) => name);
  return [...texts.slice(0, at), `Sent with ${LIST.format(names)}`];
}

/** @param {Watch} watch */
function whoWorks(watch) {
  const working = [...watch.members.values()].filter((member) => memberState(watch, member).state === "running");
  if (!working.length) return nothing;
  const names = working.slice(0, WORKERS_NAMED).map((member) => inWords(watch.nameOf(member.identity)));
  if (working.length > WORKERS_NAMED) names.push(`${working.length - WORKERS_NAMED} more`);
  return html`<p class="hint with-icon">
    <span class="dots" aria-hidden="true"><i></i><i></i><i></i></span>
    ${LIST.format(names)} ${working.length > 1 ? "are" : "is"} working
  </p>`;
}
