// The RPC table of a gateway, with the same `rpc` and `file` methods as a `Mob` in the page.

import { parse, stringify } from "./vendor/json.js";
import { REQUEST_MS, RESEND_FOR_MS, RESEND_MS } from "./limits.js";
import { forget, recall, remember } from "./storage.js";
import { failure, isPassing, sleep } from "./ui.js";

const DONE_ONCE = ["run/start", "mob/send"];

export class GatewayClient {
  #url;
  #requests = 0;
  #token = "";
  /** Set while the gateway wants a token that it has not been given. */
  locked = false;
  /** @type {string | null} It changes when the server restarts. */
  serverStart = null;
  /** Set when a call is beyond the token's grant, which may have narrowed. */
  wasDenied = false;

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
  async rpc(method, params, { files } = {}) {
    if (DONE_ONCE.includes(method)) return this.#once(method, params, files);
    return this.#call(method, params);
  }

  /**
   * Work must not be done twice because its answer was lost. So the request is kept with its key
   * until it is answered, also across a reload, and the same one is sent again.
   * @type {(method: string, params: any, files: Record<string, any> | undefined) => Promise<any>}
   */
  async #once(method, params, files) {
    const name = `unanswered:${this.#url}`;
    const described = Object.entries(files ?? {}).map(([input, ofInput]) => [input, ofInput.map(describe)]);
    const request = stringify([method, params, described]);
    const kept = recall("sessionStorage", name);
    const isRepeat = kept?.request === request;
    const added = isRepeat ? kept.added : { idempotency_key: newKey(), files: files && (await this.#uploaded(files)) };
    remember("sessionStorage", name, { request, added });
    try {
      const result = await this.#persist(method, { ...params, ...added });
      forget("sessionStorage", name);
      return result;
    } catch (error) {
      const refusal = /** @type {Failure} */ (error);
      if (isPassing(refusal) || refusal.code === "unauthorized") throw error;
      forget("sessionStorage", name);
      // The run never started, and its uploads went with the server that had them.
      if (refusal.code === "upload_not_found" && isRepeat) return this.#once(method, params, files);
      throw error;
    }
  }

  /** @type {(method: string, params: object) => Promise<any>} */
  async #persist(method, params) {
    const deadline = performance.now() + RESEND_FOR_MS;
    for (;;) {
      try {
        return await this.#call(method, params);
      } catch (error) {
        if (!isPassing(/** @type {Failure} */ (error)) || performance.now() > deadline) throw error;
      }
      await sleep(RESEND_MS);
    }
  }

  /** @type {(method: string, params: unknown) => Promise<any>} */
  async #call(method, params) {
    const response = await this.#fetch(this.#url, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: stringify({ jsonrpc: "2.0", id: ++this.#requests, method, params }),
      signal: AbortSignal.timeout(REQUEST_MS),
    });
    const answer = await jsonOf(response);
    this.serverStart = response.headers.get("Mobpack-Start") ?? this.serverStart;
    if (answer?.result !== undefined) return answer.result;
    this.wasDenied ||= answer?.error?.data?.code === "scope_denied";
    throw refusalOf(answer, `${this.#url} answered with HTTP ${response.status}, not JSON-RPC`);
  }

  /** @type {Client["file"]} */
  async file(runId, name) {
    const path = `v1/runs/${encodeURIComponent(runId)}/files/${name.split("/").map(encodeURIComponent).join("/")}`;
    const response = await this.#fetch(new URL(path, this.#url));
    if (response.ok) return response.blob();
    throw refusalOf(await jsonOf(response), `the download of ${name} met HTTP ${response.status}`);
  }

  /** Each file goes by itself, streamed. @param {Record<string, any>} files Lists, by input. */
  async #uploaded(files) {
    const entries = [];
    for (const [input, ofInput] of Object.entries(files)) {
      const uploads = [];
      for (const file of ofInput) uploads.push({ upload_id: await this.#upload(input, file) });
      if (uploads.length) entries.push([input, uploads]);
    }
    return Object.fromEntries(entries);
  }

  /** @type {(input: string, file: File) => Promise<string>} */
  async #upload(input, file) {
    const facts = { name: input, file: file.name };
    // Else `fetch` would fail just as it does without a connection.
    await file.slice(0, 1).arrayBuffer().catch(() => {
      const message = `cannot read ${file.name}, which may be a folder or have changed; choose it again`;
      throw failure("file_unreadable", message, facts);
    });
    const url = new URL(`v1/uploads?${new URLSearchParams({ name: file.name })}`, this.#url);
    const headers = { "Content-Type": "application/octet-stream" };
    const response = await this.#fetch(url, { method: "POST", headers, body: file });
    const answer = await jsonOf(response);
    if (answer?.upload_id) return answer.upload_id;
    throw Object.assign(refusalOf(answer, `the upload of ${file.name} met HTTP ${response.status}`), { facts });
  }

  /** @type {(url: URL, request?: RequestInit) => Promise<Response>} */
  async #fetch(url, request = {}) {
    const token = this.#token;
    const sendable = /^[ -~]+$/.test(token);
    const lost = () => {
      throw failure("disconnected", `cannot reach the gateway at ${url.host}`);
    };
    const headers = { ...request.headers, ...(sendable && { Authorization: `Bearer ${token}` }) };
    const response = await fetch(url, { ...request, headers, redirect: "error" }).catch(lost);
    const refused = response.status === 401;
    if (token === this.#token) this.locked = refused; // else this is about an earlier token
    if (refused) throw failure("unauthorized", "the gateway needs a token");
    return response;
  }
}

/** @param {File} file */
const describe = ({ name, size, lastModified }) => [name, size, lastModified];

// `randomUUID` is missing over plain HTTP.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {Response} response */
const jsonOf = (response) => response.text().then(parse).catch(() => null);

/** The error in an answer by JSON-RPC or REST. @type {(answer: any, otherwise: string) => Failure} */
function refusalOf(answer, otherwise) {
  if (!answer?.error?.message) return failure("disconnected", otherwise);
  const facts = answer.error.data ?? answer.error;
  return failure(facts.code, answer.error.message, facts);
}
