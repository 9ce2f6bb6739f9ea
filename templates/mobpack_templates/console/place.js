// Which run is on the screen, kept where a reload finds it.

import { recall, remember } from "./storage.js";

const OUR_FRAGMENT = /^(#(run|token)=.*)?$/;

export class Place {
  #usesAddress;

  /** @param {boolean} isWholePage If not, the address and the history are the host page's. */
  constructor(isWholePage) {
    this.#usesAddress = isWholePage && OUR_FRAGMENT.test(location.hash);
  }

  /** @returns {string | null} Null for the form. */
  get runId() {
    if (!this.#usesAddress) return recall("sessionStorage", "run");
    return new URLSearchParams(location.hash.slice(1)).get("run");
  }

  /**
   * @param {string | null} runId
   * @param {{replace?: boolean}} [how] With `replace`, Back does not return to the present place.
   */
  go(runId, { replace = false } = {}) {
    if (runId === this.runId) return;
    if (!this.#usesAddress) return void remember("sessionStorage", "run", runId);
    const url = new URL(location.href);
    url.hash = runId === null ? "" : String(new URLSearchParams({ run: runId }));
    history[replace ? "replaceState" : "pushState"](null, "", url);
  }
}
