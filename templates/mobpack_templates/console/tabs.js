// What the tabs of one site tell each other. The store has all else, but no reply until it is whole.

import { SITE_PREFIX } from "./storage.js";

/** @import { Reply } from "./conversation.js" */
/** @import { Watch } from "./watch.js" */

/**
 * @typedef {{type: "runs_changed" | "erased" | "states_wanted"}
 *   | {type: "states", states: [runId: string, state: string][]}
 *   | {type: "replies_wanted", runId: string}
 *   | {type: "replies", runId: string, replies: [string, Reply][]}} News
 */

export class Tabs {
  /** @type {Map<string, string>} Of the runs that other tabs drive, which may await a person. */
  states = new Map();
  #channel = new BroadcastChannel(SITE_PREFIX);
  #app;

  /** @param {import("./app.js").App} app */
  constructor(app) {
    this.#app = app;
    this.#channel.onmessage = ({ data }) => this.#hear(data);
  }

  /** @param {News} news */
  tell(news) {
    if (!this.#app.closed) this.#channel.postMessage(news);
  }

  close() {
    this.#channel.close();
  }

  /** @param {News} news */
  #hear(news) {
    const app = this.#app;
    if (news.type === "states_wanted") return this.tell({ type: "states", states: app.drivenStates });
    if (news.type === "states") {
      for (const [runId, state] of news.states) this.states.set(runId, state);
      return app.screen.redraw();
    }
    if (news.type === "erased") app.forgetVisitor();
    if (!("runId" in news)) return void app.refreshRuns().catch(() => {});
    const watch = app.watches.get(news.runId);
    if (news.type === "replies_wanted" && watch?.isDrivenHere) {
      this.tell({ type: "replies", runId: news.runId, replies: repliesOf(watch) });
    } else if (news.type === "replies" && watch?.isDrivenHere === false) {
      for (const [identity, reply] of news.replies) watch.conversation(identity).mirror(reply);
      app.screen.redraw(true);
    }
  }
}

/** @type {(watch: Watch) => [string, Reply][]} */
function repliesOf(watch) {
  return [...watch.members.keys()].map((identity) => [identity, watch.conversation(identity).reply]);
}
