// A run without a flow, as a chat between the visitor and the team's lead.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { copyButton } from "./result.js";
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

/** @type {(app: App, watch: Watch, files: unknown) => unknown} */
export function chatLog(app, watch, files) {
  const lead = watch.members.get(watch.lead ?? "");
  return html`<div class="log" role="log" aria-live="off" aria-label="Messages" tabindex="0">
    <div>${lead ? messages(app, watch, lead) : nothing}${files}</div>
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

/** @type {(app: App, watch: Watch, lead: Member) => unknown} */
function messages(app, watch, lead) {
  const conversation = watch.conversation(lead.identity);
  const said = conversation.messages(lead);
  const view = (/** @type {Message} */ message) => bubble(app, message, message === said[0]);
  const all = said.filter((message) => view(message) !== nothing);
  const first = Math.max(all.length - conversation.shown.count, 0);
  const { text, trouble } = conversation;
  const isSaidAlready = watch.run.error?.message.includes(trouble);
  return html`${conversation.shown.more(all.length, "Show earlier")}
    ${repeat(all.slice(first), (_, at) => first + at, view)}
    ${text ? html`<div class="reply streaming">${markdown(text)}</div>` : cutOffReply(conversation)}
    ${text ? nothing : whoWorks(watch)} ${queuedMessages(conversation)}
    ${trouble && !isSaidAlready ? notice("warning", explain({ message: trouble })) : nothing}`;
}

/** @type {(app: App, message: Message, isOpening: boolean) => unknown} */
function bubble(app, message, isOpening) {
  if (!drawn.has(message)) {
    const texts = message.blocks.map((block) => (block.type === "text" ? block.text : ""));
    const written = texts.filter((text) => text.trim());
    drawn.set(message, message.role === "user" ? heard(written, isOpening) : reply(app, written.join("\n\n")));
  }
  return drawn.get(message);
}

/** @type {(app: App, text: string) => unknown} */
function reply(app, text) {
  return text ? html`<div class="reply">${readable(parsed(text))}</div>${copyButton(app, () => text)}` : nothing;
}

/**
 * The visitor's words. What members write to one another, and the text of files, are left to the details.
 * @type {(texts: string[], isOpening: boolean) => unknown}
 */
function heard(texts, isOpening) {
  const at = texts.findIndex((text) => text.startsWith(FILES_GIVEN));
  const files = [...(texts[at] ?? "").matchAll(/^- in\/(.*) \(/gm)].map(([, name]) => name);
  const text = (at < 0 ? texts : texts.slice(0, at))
    .filter((text) => !FROM_PEER.test(text) && !FROM_RUNTIME.test(text))
    .join("\n\n");
  if (!text && !files.length) return nothing;
  return html`<div class="heard">
    ${isOpening ? opening(text, files) : markdown(text)} ${files.length ? html`<p>Sent with ${LIST.format(files)}</p>` : nothing}
  </div>`;
}

/**
 * A run's prompt is followed by its other parameters, as one line of JSON.
 * @type {(text: string, files: string[]) => unknown}
 */
function opening(text, files) {
  const lastLine = text.slice(text.lastIndexOf("\n") + 1);
  const params = lastLine.startsWith('{"') ? parsed(lastLine) : lastLine;
  if (typeof params === "string") return markdown(text);
  const paths = new Set(files.map((name) => `in/${name}`));
  const others = Object.entries(params).filter(([, value]) => ![value].flat().every((part) => paths.has(part)));
  return html`${markdown(text.slice(0, -lastLine.length))}
  ${others.length ? readable(Object.fromEntries(others), inWords) : nothing}`;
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
