// The page's end of the worker: JSON-RPC calls out, and calls to the page's own functions in.

import { failure } from "./errors.js";
import files from "./files.js";
import { parse, stringify } from "./json.js";
import * as site from "./site.js";

/** @typedef {import("./mobpack.js").MobpackError} MobpackError */
/** @typedef {(params: any, signal: AbortSignal) => AsyncIterable<unknown>} PageFunction */

export class Channel {
  /** @type {Record<string, PageFunction>} */
  functions = {};
  /** @type {Map<number, {resolve: (value: any) => void, reject: (error: unknown) => void}>} */
  #pending = new Map();
  /** @type {Map<number, AbortController>} */
  #serving = new Map();
  /** @type {PromiseWithResolvers<MobpackError | null>} */
  #closed = Promise.withResolvers();
  #ended = new AbortController();
  #lock = `mobpack-worker:${crypto.randomUUID()}`;
  #lastId = 0;
  #worker;
  #onBooted;

  closed = this.#closed.promise;
  ended = this.#ended.signal;

  /** @param {() => void} onBooted */
  constructor(onBooted) {
    this.#onBooted = onBooted;
    const own = ["worker.js", "python.js"].map((name) => new URL(name, import.meta.url).href);
    const scripts = [...own, `${files.pyodide}pyodide.js`, `${files.pyodide}pyodide.asm.js`];
    this.#worker = site.startWorker(window, "mobpack", scripts);
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) =>
      this.#die(
        event.message ||
          "its scripts did not load; check that the site was copied whole, and that the page's " +
            "Content-Security-Policy has worker-src 'self' blob:",
      );
  }

  /** @param {import("./download.js").Download} download */
  boot(download) {
    const urls = Object.entries(files.bundles).map(([name, path]) => [name, site.siteUrl(path)]);
    const boot = { ...download, abi: files.abi, symbols: files.symbols, bundles: Object.fromEntries(urls), held: site.held, lock: this.#lock };
    this.#worker.postMessage({ boot }, [download.stdlib, download.startup]);
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {{signal?: AbortSignal, url?: string, sent?: unknown}} options a pack's address, and Blobs
   * @returns {Promise<any>}
   */
  async call(method, params = {}, { signal, url, sent } = {}) {
    signal?.throwIfAborted();
    this.ended.throwIfAborted();
    const id = ++this.#lastId;
    const text = stringify({ jsonrpc: "2.0", id, method, params });
    const range = `bytes=0-${files.packHeadBytes - 1}`;
    this.#worker.postMessage({ kind: "call", id, text, url, range, sent });
    const answer = Promise.withResolvers();
    const abort = () => {
      this.#tell("abort", id);
      answer.reject(signal?.reason);
    };
    this.#pending.set(id, answer);
    signal?.addEventListener("abort", abort);
    try {
      return await answer.promise;
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** @param {MobpackError | null} error */
  close(error = null) {
    this.#worker.terminate();
    this.#closed.resolve(error);
    this.#ended.abort(error ?? failure("closed", "this mob was closed; call loadMob() again"));
    for (const call of this.#pending.values()) call.reject(this.ended.reason);
    for (const call of this.#serving.values()) call.abort();
  }

  /** @param {string} cause */
  #die(cause) {
    const advice = "Reload the page to resume stored runs";
    this.close(failure("worker_died", `the worker that runs the team stopped (${cause}). ${advice}`));
  }

  /** @param {{kind: string, id: number, text: string, order?: object, blob?: Blob}} message */
  #receive({ kind, id, text, order, blob }) {
    switch (kind) {
      case "answer": {
        const { result, error } = parse(text);
        const call = this.#pending.get(id);
        if (error) return call?.reject(failure(error.data.code, error.message, error.data));
        return call?.resolve(blob ?? result);
      }
      case "booted":
        return this.#onBooted();
      case "locked":
        return navigator.locks.request(this.#lock, () => this.#die("the browser ended it"));
      case "died":
        return this.#die(text);
      case "frame":
        return import(text).then((frame) => frame.open(order, this.ended, site), (error) => this.#die(error.message));
      case "abort":
        return this.#serving.get(id)?.abort();
      default:
        return this.#serve(id, this.functions[kind], parse(text));
    }
  }

  /** @type {(id: number, run: PageFunction, params: unknown) => Promise<void>} */
  async #serve(id, run, params) {
    const stop = new AbortController();
    this.#serving.set(id, stop);
    try {
      for await (const part of run(params, stop.signal)) {
        if (stop.signal.aborted) return;
        this.#tell("part", id, stringify(part ?? null));
      }
      this.#tell("end", id);
    } catch (error) {
      this.#tell("error", id, (error instanceof Error ? error.message : String(error)).toWellFormed());
    } finally {
      this.#serving.delete(id);
    }
  }

  /** @type {(kind: string, id: number, text?: string) => void} */
  #tell(kind, id, text = "") {
    this.#worker.postMessage({ kind, id, text });
  }
}
