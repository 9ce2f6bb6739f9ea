// One member's side of the run: its messages, its tool calls, and a box to write to it.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { FOLDED_CHARS, FOLDED_LINES } from "./limits.js";
import { confirmRespawn, confirmRetire, memberState, stopTurn, wiring } from "./roster.js";
import { avatar, explain, icon, iconButton, notice, onSubmit, standIn } from "./ui.js";
import { cutOffReply, queuedMessages } from "./unfinished.js";
import { markdown, parsed, readable, verbatim } from "./values.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */
/** @typedef {Extract<Block, {type: "tool_result"}>} Result */

// The first line that the runtime puts on what one member writes to another.
export const FROM_PEER =
  /^\[(Message|Request|Response)(?: \S+| to \S+)? from ([^\s\]]+?)(?:[;:] [^\n]*)?\]\n/;
export const FROM_RUNTIME = /^\[(Notice|Peer news|Escalation)\]\s/;

/** @type {WeakMap<Block, unknown>} So that a frame parses nothing again. */
const drawn = new WeakMap();

/** @type {(app: App, watch: Watch) => unknown} */
export function transcript(app, watch) {
  const member = watch.members.get(watch.selected ?? "");
  if (!member) {
    return html`<section class="transcript" aria-label="Transcript">
      <p class="hint empty">${watch.obstacle ? "The transcripts cannot be read yet." : nothing}</p>
    </section>`;
  }
  const { identity } = member;
  const name = watch.nameOf(identity);
  /** @param {string} method */
  const can = (method) => watch.can(method) && member.state !== "retired" && member.state !== "retiring";
  return html`<section class="transcript" aria-label="Transcript of ${name}">
    <header>
      ${avatar(app.pack, member.profile)}
      <div class="who">
        <h2 tabindex="-1">${name}</h2>
        <small>${memberState(watch, member).label}${wiring(watch, member)}</small>
      </div>
      ${member.busy && can("mob/hard_cancel") ? iconButton("Stop this turn", "stop", () => stopTurn(app, watch, identity)) : nothing}
      ${can("mob/respawn") ? iconButton("Respawn", "loop", () => confirmRespawn(app, watch, identity)) : nothing}
      ${can("mob/retire") ? iconButton("Retire", "retire", () => confirmRetire(app, watch, identity)) : nothing}
    </header>
    ${repeat(
      [member],
      () => identity,
      () => html`${log(watch, member)}`,
    )}
    ${can("mob/send") && standIn(watch.run) !== "replay" ? composer(app, watch, identity) : nothing}
  </section>`;
}

/** @type {(watch: Watch, member: Member) => unknown} */
function log(watch, member) {
  const conversation = watch.conversation(member.identity);
  const all = conversation.messages(member);
  const first = Math.max(all.length - conversation.shown.count, 0);
  const messages = all.slice(first);
  const { text, reasoning } = conversation;
  const trouble = member.error ?? conversation.trouble;
  return html`<div class="log" role="log" aria-live="off" aria-label="Messages" tabindex="0">
    <div>
      ${conversation.shown.more(all.length, "Show earlier")}
      ${repeat(
        messages,
        (_, at) => first + at,
        (message, at) => messageView(watch, message, messages, at),
      )}
      ${reasoning ? aside("Thinking", reasoning) : nothing}
      ${text ? html`<div class="reply streaming">${markdown(text)}</div>` : cutOffReply(conversation)}
      ${
        member.busy && !text && memberState(watch, member).state === "running"
          ? html`<p class="dots" aria-hidden="true"><i></i><i></i><i></i></p>`
          : nothing
      }
      ${conversation.delay ? notice("info", conversation.delay) : nothing}
      ${queuedMessages(conversation)}
      ${trouble ? notice("warning", explain({ message: trouble })) : nothing}
      ${all.length || member.busy || trouble || !watch.seesWork ? nothing : html`<p class="hint empty">No messages yet.</p>`}
      ${watch.seesWork ? nothing : html`<p class="hint empty">This link does not show messages.</p>`}
    </div>
  </div>`;
}

/** @type {(watch: Watch, message: Message, messages: Message[], at: number) => unknown} */
function messageView(watch, { role, blocks }, messages, at) {
  return blocks.map((block) => {
    if (block.type === "tool_call") return toolCall(block, resultOf(block.id, messages, at));
    if (!drawn.has(block)) drawn.set(block, blockView(watch, role, block));
    return drawn.get(block);
  });
}

/** @type {(watch: Watch, role: string, block: Block) => unknown} */
function blockView(watch, role, block) {
  if (block.type === "image")
    return html`<p class="hint">[image: ${block.path || block.media_type}]</p>`;
  if (block.type === "file") return html`<p class="hint">[file: ${block.name || block.path}]</p>`;
  if (block.type === "reasoning") return aside("Thinking", block.text);
  if (block.type !== "text" || !block.text.trim()) return nothing;
  if (role === "assistant") return html`<div class="reply">${readable(parsed(block.text))}</div>`;
  const [heading = "", kind, sender] =
    block.text.match(FROM_PEER) ?? block.text.match(FROM_RUNTIME) ?? [];
  const body = block.text.slice(heading.length);
  if (kind === "Peer news") return aside("Who joined or left", body);
  return html`<div class="heard">
    ${kind ? html`<small>${kind} ${sender ? html`from <b>${watch.nameOf(sender)}</b>` : nothing}</small>` : nothing}
    ${
      body.length > FOLDED_CHARS || body.split("\n").length > FOLDED_LINES
        ? html`<details>
          <summary><span class="excerpt">${body.slice(0, FOLDED_CHARS)}</span></summary>
          ${markdown(body)}
        </details>`
        : markdown(body)
    }
  </div>`;
}

/** @type {(title: string, text: string) => unknown} */
const aside = (title, text) =>
  html`<details class="aside"><summary>${title}</summary>${markdown(text)}</details>`;

/**
 * Some servers use a call's id again, so look only among the results that follow it.
 * @type {(id: string, messages: Message[], at: number) => Result | undefined}
 */
function resultOf(id, messages, at) {
  while (messages[++at]?.role === "tool") {
    for (const block of messages[at].blocks) {
      if (block.type === "tool_result" && block.call_id === id) return block;
    }
  }
}

/** @type {(call: Extract<Block, {type: "tool_call"}>, result: Result | undefined) => unknown} */
function toolCall(call, result) {
  const state = result ? (result.is_error ? "failed" : "completed") : "waiting";
  const gist = call.arguments
    .slice(0, 160)
    .replace(/"([:,]) ?/g, "$1 ")
    .replace(/^\{|\}$|"/g, "");
  return html`<details class="call">
    <summary>
      <span class=${state}>${icon(state)}</span>
      <b>${call.name}</b>
      <span class="unseen">${{ waiting: "called", failed: "failed", completed: "answered" }[state]}</span>
      <span class="gist">${gist}</span>
    </summary>
    <small>Arguments</small>${verbatim(call.arguments)}
    ${result ? html`<small>${result.is_error ? "Error" : "Result"}</small>${verbatim(result.content)}` : nothing}
  </details>`;
}

/** @type {(app: App, watch: Watch, identity: string) => unknown} */
export function composer(app, watch, identity) {
  const conversation = watch.conversation(identity);
  const label = `Message ${watch.nameOf(identity)}`;
  const send = onSubmit((form) =>
    app.attempt("send", async () => {
      const content = conversation.unsent;
      if (!content.trim() || !(await watch.send(identity, content))) return;
      conversation.unsent = conversation.unsent.replace(content, "");
      // A frame may not have seen the text come, and then would not see it go.
      if (watch.selected === identity) form.text.value = conversation.unsent;
    }),
  );
  /** @param {KeyboardEvent & {target: HTMLTextAreaElement}} event */
  const enter = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form?.requestSubmit();
  };
  /** @param {Event & {target: HTMLTextAreaElement}} event */
  const type = (event) => {
    conversation.unsent = event.target.value;
    watch.picked = true;
  };
  return html`<form class="composer" @submit=${send}>
    <textarea name="text" rows="1" aria-label=${label} placeholder=${label} .value=${conversation.unsent}
      @keydown=${enter} @input=${type}></textarea>
    <button class="primary square" aria-label="Send">${icon("send")}</button>
  </form>`;
}
