// What the tabs of one site tell each other. The store has all else, but no reply until it is whole.

import { SITE_PREFIX } from "./storage.js";

/** @import { Reply } from "./conversation.js" */
/** @import { Watch } from "./watch.js" */

/**
 * @typedef {{type: "runs_changed" | "erased"}
 *   | {type: "replies_wanted", runId: string}
 *   | {type: "replies", runId: string, replies: [string, Reply][]}} News
 */

export class Tabs {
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
