// One member's messages: those read from its history, those heard since, and the reply under way.

import { Shown } from "./ui.js";

const AHEAD = 8; // messages by which a history may be ahead of the stream

export class Conversation {
  /** The reply under way. */
  text = "";
  reasoning = "";
  /** Why the reply is held up, while the model's server is waited for. */
  delay = "";
  /** How its last turn ended, if not well. */
  trouble = "";
  /** What the visitor is typing to it. */
  unsent = "";
  shown = new Shown();
  /** @type {Message[]} */
  #read = [];
  /** @type {Message[]} */
  #heard = [];
  /** @type {string[]} Read already, and perhaps still to be heard. */
  #ahead = [];
  /** @type {Message[]} From stored events: all there is of a member that retired unread. */
  #outline = [];
  #behind = true;
  #wasRead = false;

  /** @param {Member} member */
  messages(member) {
    if (member.state === "retired" && !this.#wasRead) return this.#outline;
    return this.#read.concat(this.#heard);
  }

  /** @param {MobEvent["kind"]} event Live activity. */
  hear(event) {
    this.delay = event.type === "reply_restarted" ? event.delta : "";
    if (event.type === "text_delta") this.text += event.delta;
    else if (event.type === "reasoning_delta") this.reasoning += event.delta;
    else this.text = this.reasoning = "";
    if (event.type === "message" && !this.#wasAhead(event.message)) this.#heard.push(event.message);
  }

  /** @param {MobEvent["kind"]} event A stored event about its work. */
  fold(event) {
    if (event.type === "work_started") this.trouble = "";
    const role = event.type === "work_queued" ? "user" : "assistant";
    if ("text" in event && event.text)
      this.#outline.push({ role, blocks: [{ type: "text", text: event.text }] });
    if (event.type === "work_finished" && event.status !== "completed")
      this.trouble = event.error || STOPS[event.status] || event.status;
  }

  endTurn() {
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
    if (!this.#behind) return;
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
