// The RPC table of a gateway, with the same `rpc` method as a `Mob` in the page.

import { parse, stringify } from "./vendor/json.js";
import { REQUEST_MS } from "./limits.js";
import { recall, remember } from "./storage.js";

/** @type {(code: string, message: string) => Failure} */
export const failure = (code, message) => Object.assign(new Error(message), { code });

export class GatewayClient {
  #url;
  #requests = 0;
  #token = "";
  /** Set while the gateway wants a token that it has not been given. */
  locked = false;

  /** @param {string} endpoint */
  constructor(endpoint) {
    if (!("rawJSON" in JSON)) throw failure("old_browser", "this browser is too old; update it");
    this.#url = new URL(endpoint, document.baseURI);
    this.#token = recall("sessionStorage", `token:${this.#url}`) ?? "";
    this.takeTokenFromAddress();
  }

  /** A token must not stay in the address, to be bookmarked or shared. False if there is none. */
  takeTokenFromAddress() {
    // In a fragment "+" is no space.
    const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
    if (token === null) return false;
    history.replaceState(history.state, "", location.pathname + location.search);
    this.token = token;
    return true;
  }

  get token() {
    return this.#token;
  }

  set token(token) {
    this.#token = token.trim();
    remember("sessionStorage", `token:${this.#url}`, this.#token);
  }

  /** @type {Client["rpc"]} */
  async rpc(method, params) {
    const token = this.#token;
    const sendable = /^[ -~]+$/.test(token);
    const lost = () => {
      throw failure("disconnected", `cannot reach the gateway at ${this.#url.host}`);
    };
    const response = await fetch(this.#url, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        ...(sendable && { Authorization: `Bearer ${token}` }),
      },
      body: stringify({ jsonrpc: "2.0", id: ++this.#requests, method, params }),
      redirect: "error",
      signal: AbortSignal.timeout(REQUEST_MS),
    }).catch(lost);
    const refused = response.status === 401;
    if (token === this.#token) this.locked = refused; // else this is about an earlier token
    if (refused) throw failure("unauthorized", "the gateway needs a token");
    const answer = await response.text().then(parse).catch(() => null);
    if (answer?.error?.message) throw failure(answer.error.data?.code, answer.error.message);
    if (answer?.result !== undefined) return answer.result;
    throw failure(
      "disconnected",
      `${this.#url} answered with HTTP ${response.status}, not JSON-RPC`,
    );
  }
}
