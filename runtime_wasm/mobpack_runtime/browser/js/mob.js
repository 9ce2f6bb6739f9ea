// What `loadMob` gives: typed shorthand for the RPC table. `mobpack.d.ts` documents it.

import { failure } from "./errors.js";

/** @import * as api from "./mobpack.js" */
/** @import { Channel } from "./channel.js" */
/** @typedef {{info: api.PackInfo, site: api.Site}} Opened */

const RUN_ENDS = ["flow_completed", "flow_failed", "flow_canceled"];

/** @type {(pack: api.PackSource) => {url?: string, sent?: Blob}} */
export function packArgument(pack) {
  if (typeof pack === "string" || pack instanceof URL) return { url: new URL(pack, document.baseURI).href };
  return { sent: new Blob([pack]) };
}

/** @param {api.RunFiles} files */
function filesArgument(files) {
  return Object.entries(files).flatMap(([input, given]) =>
    (given instanceof FileList ? Array.from(given) : [given ?? []].flat()).map((blob) => {
      if (!(blob instanceof Blob)) throw failure("invalid_params", `files.${input} must be a File or a Blob, or several`);
      return { input, name: blob instanceof File ? blob.name : input, blob };
    }),
  );
}

/** @implements {api.Mob} */
export class Mob {
  /** @type {api.LocalModel | null} */
  localModel = null;
  #channel;

  /**
   * @param {Channel} channel
   * @param {Opened} opened
   * @param {api.PageTool[]} tools
   */
  constructor(channel, { info, site }, tools) {
    this.#channel = channel;
    this.info = info;
    this.site = site;
    this.closed = channel.closed;
    channel.functions.tool = async function* ({ name, args, identity, key }, signal) {
      yield await tools.find((tool) => tool.name === name)?.run(args, { identity, key, signal });
    };
  }

  /** @type {api.Mob["rpc"]} */
  async rpc(method, params, { signal, files } = {}) {
    return this.#channel.call(method, params, { signal, sent: files && filesArgument(files) });
  }

  /** @type {api.Mob["configure"]} */
  async configure({ providers, model, replay }) {
    if (typeof model === "function") {
      this.#channel.functions.model = async function* (request, signal) {
        const reply = await model(request, { signal });
        if (Object(reply)[Symbol.asyncIterator]) yield* /** @type {AsyncIterable<unknown>} */ (reply);
        else yield reply;
      };
    }
    const hasFunction = "model" in this.#channel.functions;
    const id = typeof model === "function" ? "page" : model;
    await this.rpc("site/configure", { providers, model: id, replay, hasFunction });
  }

  /** @type {api.Mob["loadPack"]} */
  async loadPack(pack, { signal } = {}) {
    const source = packArgument(pack);
    const opened = await this.#channel.call("site/load", { url: source.url }, { ...source, signal });
    Object.assign(this, opened);
    return this.info;
  }

  /** @type {api.Mob["run"]} */
  async run({ signal, files, ...request } = {}) {
    signal?.throwIfAborted();
    const { run_id } = await this.rpc("run/start", request, { files });
    return this.#wait(run_id, signal);
  }

  /** @type {api.Mob["resume"]} */
  async resume(runId, { signal } = {}) {
    signal?.throwIfAborted();
    return this.#wait(runId, signal);
  }

  /** @type {api.Mob["retry"]} */
  async retry(runId, { limits, signal } = {}) {
    signal?.throwIfAborted();
    await this.rpc("run/retry", { run_id: runId, limits });
    return this.#wait(runId, signal);
  }

  /** @type {api.Mob["report"]} */
  report(runId) {
    return this.rpc("run/get", { run_id: runId });
  }

  /** @type {api.Mob["file"]} */
  file(runId, name, { signal } = {}) {
    return this.rpc("site/file", { run_id: runId, name }, { signal });
  }

  /** @type {api.Mob["answer"]} */
  async answer(runId, questionId, value) {
    const { mob_id } = await this.report(runId);
    await this.rpc("question/answer", { mob_id, question_id: questionId, value });
  }

  /** @type {api.Mob["start"]} */
  async start({ signal, files, ...request } = {}) {
    signal?.throwIfAborted();
    const started = await this.rpc("run/start", { ...request, subscribe: true }, { files });
    const { run_id: runId, mob_id: mobId } = started;
    // This stream was opened before the first delta. Later readers get the stored events.
    let unread = started.stream_id;
    const report = this.#wait(runId, signal);
    report.finally(() => unread && this.#closeStream(/** @type {string} */ (takeUnread()))).catch(() => {});

    function takeUnread() {
      const stream = unread;
      unread = null;
      return stream;
    }

    const mob = this;
    return {
      runId,
      mobId,
      cancel: () => this.cancel(runId),
      wait: ({ signal } = {}) => (signal ? this.rpc("run/wait", { run_id: runId }, { signal }) : report),
      async *events({ signal } = {}) {
        const stream = takeUnread();
        const stored = stream ? null : await mob.report(runId);
        const after = stored ? stored.first_cursor - 1 : 0;
        let endsToCome = 1 + (stored?.retries ?? 0);
        for await (const event of stream ? mob.#read(stream, signal) : mob.events(mobId, { after, signal })) {
          yield event;
          const { kind } = event;
          if (RUN_ENDS.includes(kind.type) && "run_id" in kind && kind.run_id === runId) endsToCome--;
          if (!endsToCome) return;
        }
      },
    };
  }

  /** @type {api.Mob["cancel"]} */
  async cancel(runId) {
    await this.rpc("run/cancel", { run_id: runId });
  }

  /** @type {api.Mob["runs"]} */
  async runs() {
    return (await this.rpc("run/list")).runs;
  }

  /** @type {api.Mob["events"]} */
  async *events(mobId, { after, signal } = {}) {
    const { stream_id } = await this.rpc("stream/open", { mob_id: mobId, after });
    yield* this.#read(stream_id, signal);
  }

  /** @type {api.Mob["createMob"]} */
  async createMob(name) {
    return this.roster((await this.rpc("mob/create", { name })).mob_id);
  }

  /** @type {api.Mob["roster"]} */
  roster(mobId) {
    /** @type {<M extends string>(method: M, params?: any, options?: api.CallOptions) => Promise<api.ResultOf<`mob/${M}`>>} */
    const call = (method, params, options) => this.rpc(`mob/${method}`, { mob_id: mobId, ...params }, options);
    return {
      mobId,
      members: async () => (await call("members")).members,
      spawn: (profile, identity) => call("spawn", { spec: { profile, identity } }),
      retire: async (identity) => void (await call("retire", { identity })),
      respawn: async (identity) => void (await call("respawn", { identity })),
      wire: async (a, b) => void (await call("wire", { a, b })),
      unwire: async (a, b) => void (await call("unwire", { a, b })),
      async ask(identity, content, { signal } = {}) {
        signal?.throwIfAborted();
        // The page is the mob's own host, so it may write to members that outsiders cannot.
        const work = await call("send", { identity, content, origin: "internal" });
        const done = await undoneOnAbort(call("wait_work", work, { signal }), signal, () => call("cancel_work", work));
        if (done.status !== "completed") throw failure(`work_${done.status}`, done.error);
        return done.output;
      },
      async history(identity) {
        const messages = [];
        for (;;) {
          /** @type {api.HistoryPage} */
          const page = await call("history", { identity, start: messages.length });
          messages.push(...page.messages);
          if (!page.messages.length || messages.length >= page.total) return messages;
        }
      },
    };
  }

  async close() {
    this.#channel.close();
  }

  /** @type {(runId: string, signal?: AbortSignal) => Promise<api.RunReport>} */
  #wait(runId, signal) {
    return undoneOnAbort(this.rpc("run/wait", { run_id: runId }, { signal }), signal, () => this.cancel(runId));
  }

  /** @type {(stream_id: string, signal?: AbortSignal) => AsyncGenerator<api.MobEvent>} */
  async *#read(stream_id, signal) {
    try {
      for (let ended = false; !ended; ) {
        const batch = await this.rpc("stream/next", { stream_id }, { signal });
        yield* batch.events;
        ended = batch.ended;
      }
    } finally {
      this.#closeStream(stream_id);
    }
  }

  /** @param {string} stream_id */
  #closeStream(stream_id) {
    this.rpc("stream/close", { stream_id }).catch(() => {}); // the worker may be gone
  }
}

/** @type {<T>(waiting: Promise<T>, signal: AbortSignal | undefined, undo: () => Promise<unknown>) => Promise<T>} */
async function undoneOnAbort(waiting, signal, undo) {
  try {
    return await waiting;
  } catch (error) {
    if (signal?.aborted) await undo().catch(() => {}); // it may have just ended
    throw error;
  }
}
