// Runs in the page: boots llama.cpp with the site's weights, and carries the runtime's calls to it.

import { Weights, download } from "./weights.js";

const SIGN_OF_LIFE_MS = 10_000;
const BATCH_TOKENS = 256; // a call can be cancelled only between batches

/** @import * as api from "../js/mobpack.js" */
/** @import { Wllama } from "./wllama.js" */

/**
 * @typedef {object} Described `ModelFiles` in `site_file.py`
 * @property {string} name
 * @property {import("./weights.js").Piece[][]} files
 * @property {number} context_tokens
 * @property {number} context_tokens_without_gpu 0 if the weights need a GPU
 */

/** @type {Map<string, Promise<LocalModel>>} */
const opened = new Map();

/** One for all the teams of a page. @type {(described: Described, root: string) => Promise<LocalModel>} */
export function openModel(described, root) {
  const key = JSON.stringify(described);
  const model = opened.get(key) ?? open(described, new Weights(described.files, root));
  opened.set(key, model);
  return model;
}

/** @type {(described: Described, weights: Weights) => Promise<LocalModel>} */
async function open(described, weights) {
  const [keptBytes, usesGpu] = await Promise.all([weights.keptBytes(), hasGpu()]);
  return new LocalModel({ described, weights, keptBytes, usesGpu });
}

/** @implements {api.LocalModel} */
export class LocalModel extends EventTarget {
  /** @type {api.LocalModel["stage"]} */
  stage = "idle";
  #weights;
  #contextTokens;
  #users = 0;
  #unused = new AbortController();
  /** @type {Promise<{Wllama: typeof Wllama, wasm: string, files: Blob[]}> | null} */
  #downloaded = null;
  /** @type {Promise<Wllama> | null} */
  #started = null;
  /** @type {Wllama | null} */
  #engine = null;
  /** @type {string | null} llama.cpp logs why it failed, and each later error follows from the first. */
  #complaint = null;

  /** @param {{described: Described, weights: Weights, keptBytes: number, usesGpu: boolean}} parts */
  constructor({ described, weights, keptBytes, usesGpu }) {
    super();
    this.name = described.name;
    this.bytes = weights.bytes;
    this.heldBytes = keptBytes;
    this.usesGpu = usesGpu;
    this.#weights = weights;
    this.#contextTokens = usesGpu ? described.context_tokens : described.context_tokens_without_gpu;
    this.obstacle = obstacleTo(this.#contextTokens);
  }

  /** Answer a runtime's calls for as long as it lives. @param {import("../js/channel.js").Channel} channel */
  serve(channel) {
    channel.ended.throwIfAborted();
    channel.functions.engine = (request, signal) => this.#answer(request, signal);
    this.#users++;
    channel.ended.addEventListener("abort", () => {
      if (--this.#users) return;
      this.#unused.abort();
      this.#unused = new AbortController();
      this.#stop();
    });
  }

  /** After this, the model needs no network. */
  async download() {
    await this.#download();
  }

  /**
   * With no request, it only starts the engine. Python reads the parts.
   * @param {object | null} request for Chat Completions
   * @param {AbortSignal} abortSignal
   * @returns {AsyncGenerator<object | null, void, void>}
   */
  async *#answer(request, abortSignal) {
    try {
      const starting = this.#startOnce();
      while (!(await within(SIGN_OF_LIFE_MS, starting))) {
        if (this.stage === "downloading") yield null;
      }
      if (!request) return;
      const engine = await starting;
      this.#complaint = null;
      // Progress through a long prompt keeps the call from seeming dead.
      const chunks = await engine.createChatCompletion({ ...request, return_progress: true, abortSignal });
      // Read on after a cancel, since the engine then throws, and nothing else would catch that.
      for await (const chunk of chunks) if (!abortSignal.aborted) yield chunk;
    } catch (caught) {
      const { name, type, code, message = String(caught) } = /** @type {any} */ (caught);
      if (name === "AbortError") return;
      if (type === "inference_error") return yield { refusal: message };
      if (typeof code === "string") return yield { fault: { code, message } };
      const fault = { code: "provider_error", message: `llama.cpp cannot run ${this.name}: ${this.#complaint ?? message}` };
      this.#stop(); // the next call starts it again
      yield { fault };
    }
  }

  #startOnce() {
    if (this.#started) return this.#started;
    const starting = this.#start();
    this.#started = starting;
    // Here, since its caller may have stopped waiting.
    starting.catch(() => this.#started === starting && this.#stop());
    return starting;
  }

  #download() {
    this.#downloaded ??= this.#fetchAll().catch((error) => {
      this.#downloaded = null;
      throw error;
    });
    return this.#downloaded;
  }

  async #fetchAll() {
    if (this.obstacle) throw Object.assign(new Error(this.obstacle), { code: "old_browser" });
    this.#change({ stage: "downloading", heldBytes: 0 });
    const { signal } = this.#unused;
    try {
      const { Wllama } = await import("./wllama.js");
      const wasm = await download(new URL("wllama.wasm", import.meta.url).href, () => {}, { signal });
      const count = (/** @type {number} */ bytes) => this.#change({ heldBytes: this.heldBytes + bytes });
      const files = await this.#weights.open(count, signal);
      // Browsers insist on this type, and not every host knows it.
      const url = URL.createObjectURL(new Blob([wasm], { type: "application/wasm" }));
      // The engine would hang where its own request is refused.
      await fetch(url).catch(() => {
        throw new Error("the page's Content-Security-Policy needs connect-src blob:");
      });
      return { Wllama, wasm: url, files };
    } finally {
      this.#change({ stage: "idle" });
    }
  }

  async #start() {
    const { signal } = this.#unused;
    const { Wllama, wasm, files } = await this.#download();
    signal.throwIfAborted();
    this.#change({ stage: "loading" });
    this.#complaint = null;
    const error = (/** @type {unknown} */ line) => (this.#complaint ??= String(line));
    const engine = new Wllama({ default: wasm }, { logger: { debug() {}, log() {}, warn() {}, error } });
    this.#engine = engine;
    engine.setCompat(null); // its default fetches another build from a third party
    await engine.loadModel(files, {
      n_ctx: this.#contextTokens,
      n_batch: BATCH_TOKENS,
      n_parallel: 1,
      n_gpu_layers: this.usesGpu ? undefined : 0,
      jinja: true,
    });
    if (!engine.getLoadedContextInfo().success) throw new Error("it did not load");
    this.#change({ stage: "ready" });
    return engine;
  }

  #stop() {
    this.#engine?.exit();
    this.#engine = this.#started = null;
    this.#change({ stage: "idle" });
  }

  /** @param {Partial<Pick<api.LocalModel, "stage" | "heldBytes">>} fields */
  #change(fields) {
    Object.assign(this, fields);
    this.dispatchEvent(new Event("change"));
  }
}

/** llama.cpp needs WebAssembly that can suspend, and 16-bit floats. An emulated GPU is slower than none. */
async function hasGpu() {
  if (!("Suspending" in WebAssembly)) return false;
  const adapter = await /** @type {any} */ (navigator).gpu?.requestAdapter();
  return Boolean(adapter?.features.has("shader-f16") && !adapter.info?.isFallbackAdapter);
}

/** Why this browser cannot run the model, or null. @param {number} contextTokens */
function obstacleTo(contextTokens) {
  try {
    new WebAssembly.Memory(/** @type {any} */ ({ address: "i64", initial: 1n }));
  } catch {
    return "this browser lacks 64-bit WebAssembly, which the model needs. Use a recent Chrome, Edge or Firefox";
  }
  return contextTokens ? null : "this model is too large to run without WebGPU, which this browser does not offer";
}

/** Whether `promise` is fulfilled in time. @type {(ms: number, promise: Promise<unknown>) => Promise<boolean>} */
function within(ms, promise) {
  return Promise.race([promise.then(() => true), new Promise((late) => setTimeout(late, ms, false))]);
}
