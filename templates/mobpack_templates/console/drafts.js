// What is not yet in any run, kept across a reload of the tab: typed text, and replies under way.

import { forget, forgetEach, recall, remember } from "./storage.js";

/**
 * @typedef {{flow: string | null, texts: Record<string, string>}} FormDraft
 *
 * @typedef {object} MemberDraft
 * @property {string} unsent What the visitor is typing to the member.
 * @property {{work: string, text: string} | null} reply What the member had said when last heard.
 */

export class Drafts {
  /** @type {Map<string, FormDraft>} By the team's name. */
  forms;
  /** @type {Map<string, Map<string, MemberDraft>>} By run and member. */
  #members;
  #keepsReplies;

  /** @param {boolean} keepsReplies Whether a reload cuts a reply off. On a server it goes on. */
  constructor(keepsReplies) {
    /** @type {{forms?: [string, FormDraft][], members?: [string, [string, MemberDraft][]][]}} */
    const { forms = [], members = [] } = recall("sessionStorage", "drafts") ?? {};
    this.forms = new Map(forms);
    this.#members = new Map(members.map(([runId, drafts]) => [runId, new Map(drafts)]));
    this.#keepsReplies = keepsReplies;
  }

  /** For its holder to change. @type {(runId: string, identity: string) => MemberDraft} */
  ofMember(runId, identity) {
    const drafts = this.#members.get(runId) ?? new Map();
    this.#members.set(runId, drafts);
    if (!drafts.has(identity)) drafts.set(identity, { unsent: "", reply: null });
    return drafts.get(identity);
  }

  /** @param {string} runId */
  forgetRun(runId) {
    this.#members.delete(runId);
    forget("sessionStorage", `answers:${runId}`);
    this.save();
  }

  forgetAll() {
    this.forms.clear();
    this.#members.clear();
    forgetEach("sessionStorage", (name) => name.startsWith("answers:"));
    this.save();
  }

  save() {
    const forms = [...this.forms].filter(([, { texts }]) => Object.keys(texts).length);
    const members = [...this.#members]
      .map(([runId, drafts]) => [runId, this.#worthKeeping(drafts)])
      .filter(([, drafts]) => drafts.length);
    if (forms.length || members.length) remember("sessionStorage", "drafts", { forms, members });
    else forget("sessionStorage", "drafts");
  }

  /** @param {Map<string, MemberDraft>} drafts */
  #worthKeeping(drafts) {
    return [...drafts]
      .map(([identity, { unsent, reply }]) => ({ identity, unsent, reply: this.#keepsReplies ? reply : null }))
      .filter(({ unsent, reply }) => unsent || reply)
      .map(({ identity, ...draft }) => [identity, draft]);
  }
}
