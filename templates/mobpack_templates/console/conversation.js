// One member's messages: those read from its history, those heard since, and the reply under way.

import { Shown } from "./ui.js";

const AHEAD = 8; // messages by which a history may be ahead of the stream

/**
 * @typedef {object} Reply
 * @property {string} text
 * @property {string} delay
 * @property {number} awaitedSince
 */

export class Conversation {
  /** The reply under way. */
  text = "";
  reasoning = "";
  /** Why the reply is held up, while the model's server is waited for. */
  delay = "";
  /** How its last turn ended, if not well. */
  trouble = "";
  /** @type {Map<string, string>} The visitor's messages that wait for their turn, by work. */
  queued = new Map();
  shown = new Shown();
  /** @type {Message[]} */
  #read = [];
  /** @type {Message[]} */
  #heard = [];
  /** @type {string[]} Read already, and perhaps still to be heard. */
  #ahead = [];
  /** @type {Message[]} From stored events: all there is while its history cannot be read. */
  #outline = [];
  #behind = true;
  #wasRead = false;
  /** False until a reply is known to begin, since a reader may have joined in the middle of one. */
  #hearsWhole = false;
  /** When the model was last heard from, or first tried again. Zero while it is not waited for. */
  #awaitedSince = 0;
  /** The work of the turn under way. */
  #work = "";
  #draft;

  /**
   * @param {import("./drafts.js").MemberDraft} draft What outlasts a reload.
   * @param {boolean} isReadable Whether the visitor may read its history.
   */
  constructor(draft, isReadable) {
    this.isReadable = isReadable;
    this.#draft = draft;
  }

  /** What the visitor is typing to it. */
  get unsent() {
    return this.#draft.unsent;
  }

  set unsent(text) {
    this.#draft.unsent = text;
  }

  /** What it had said in this turn when the page was last closed. */
  get cutOff() {
    const { reply } = this.#draft;
    return !this.text && reply?.work === this.#work ? reply.text : "";
  }

  /** @returns {Reply} */
  get reply() {
    return { text: this.text, delay: this.delay, awaitedSince: this.#awaitedSince };
  }

  /** @param {Reply} reply As the tab that drives the run has it. */
  mirror({ text, delay, awaitedSince }) {
    if (this.text && !text) this.#behind = true;
    this.text = text;
    this.delay = delay;
    this.#awaitedSince = awaitedSince;
  }

  /** @param {Member} member */
  messages(member) {
    if (!this.#wasRead && (member.state === "retired" || !this.isReadable)) return this.#outline;
    return this.#read.concat(this.#heard);
  }

  /** @param {MobEvent["kind"]} event Live activity. */
  hear(event) {
    const hasAnswered = event.type === "message" && event.message.role === "assistant";
    const isStillDelayed = event.type === "reply_restarted" && this.delay;
    if (!isStillDelayed) this.#awaitedSince = hasAnswered ? 0 : Date.now();
    this.delay = event.type === "reply_restarted" ? event.delta : "";
    const gap = this.#hearsWhole ? "" : "… ";
    this.#hearsWhole = true;
    if (event.type === "text_delta") this.text += gap + event.delta;
    else if (event.type === "reasoning_delta") this.reasoning += gap + event.delta;
    else this.text = this.reasoning = "";
    if (this.text) this.#draft.reply = { work: this.#work, text: this.text };
    else if (hasAnswered) this.#draft.reply = null;
    if (event.type === "message" && !this.#wasAhead(event.message)) this.#heard.push(event.message);
  }

  /** @param {MobEvent["kind"]} event A stored event about its work. */
  fold(event) {
    this.#foldQueue(event);
    if (event.type === "work_started") this.trouble = "";
    const role = event.type === "work_queued" ? "user" : "assistant";
    if ("text" in event && event.text)
      this.#outline.push({ role, blocks: [{ type: "text", text: event.text }] });
    if (event.type === "work_finished" && event.status !== "completed")
      this.trouble = event.error || STOPS[event.status] || event.status;
  }

  /** @param {MobEvent["kind"]} event */
  #foldQueue(event) {
    if (event.type === "work_queued") {
      if (event.kind === "host" && event.text) this.queued.set(event.work_ref, event.text);
    } else if (event.type === "work_started") {
      for (const work of event.work_refs) this.queued.delete(work);
      this.#work = event.work_refs[0] ?? "";
    } else if (event.type === "work_joined" || event.type === "work_dropped") {
      this.queued.delete(event.work_ref);
    } else if (event.type === "work_finished") {
      if (this.#draft.reply?.work === this.#work) this.#draft.reply = null;
      this.#work = "";
    }
  }

  /** Live activity may have been missed, and a server that was killed writes its reply anew. */
  loseTrack() {
    if (this.text) this.#draft.reply = null;
    this.#hearsWhole = false;
    this.endTurn();
  }

  endTurn() {
    this.#awaitedSince = 0;
    this.delay = "";
    this.text = this.reasoning = "";
    // A reader that falls behind loses live activity, so check with the history after each turn.
    this.#behind = true;
  }

  /**
   * @param {Member} member
   * @param {(start: number) => Promise<{messages: Message[], total: number}>} history
   */
  async catchUp(member, history) {
    if (!this.#behind || !this.isReadable) return;
    this.#behind = false;
    const heardBefore = this.#heard.length;
    /** @type {Message[]} */
    const found = [];
    try {
      for (let more = true; more;) {
        const { messages, total } = await history(this.#read.length + found.length);
        found.push(...messages);
        more = messages.length > 0 && this.#read.length + found.length < total;
      }
    } catch (error) {
      this.#behind = true;
      throw error;
    }
    this.#read = this.#read.concat(found);
    this.#wasRead = true;
    this.#ahead = found
      .slice(heardBefore)
      .slice(-AHEAD)
      .map((message) => JSON.stringify(message));
    this.#heard = this.#heard.slice(heardBefore).filter((message) => !this.#wasAhead(message));
    if (!member.busy) this.#ahead = [];
  }

  /** @param {Message} message */
  #wasAhead(message) {
    const at = this.#ahead.length ? this.#ahead.indexOf(JSON.stringify(message)) : -1;
    this.#ahead.splice(0, at < 0 ? Infinity : at + 1);
    return at >= 0;
  }
}

/** @type {Record<string, string>} */
const STOPS = {
  canceled: "the turn was stopped",
  budget_exhausted: "the turn ended because the budget is spent",
};
