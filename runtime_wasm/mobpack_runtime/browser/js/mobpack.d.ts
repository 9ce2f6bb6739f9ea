// Types for the `mobpack.js` at the root of a built site.
// Options are camelCase. What the runtime returns keeps the snake_case of `mobpack ... --json`.
// An integer beyond `Number.MAX_SAFE_INTEGER` comes as a BigInt, and any BigInt may be passed in.

/** Start the runtime in a worker, verify the pack, and open this site's store of runs. */
export function loadMob(options?: LoadOptions): Promise<Mob>;

export interface LoadOptions extends Settings, CallOptions {
  /** Another pack than the site's own. It must be signed by a key that the site trusts. */
  pack?: PackSource;
  /** Tools that run in this page. Every member has them. */
  tools?: PageTool[];
  /** The IndexedDB database for runs (default: one for each site), or false for memory only. */
  store?: string | false;
  onProgress?: (progress: Progress) => void;
}

/** A URL, relative to the page, or the file itself. */
export type PackSource = string | URL | Blob | ArrayBuffer | Uint8Array<ArrayBuffer>;

export interface Progress {
  stage: "download" | "start" | "verify" | "ready";
  /** Of the whole start, from 0 to 1. It never falls. */
  fraction: number;
  /** A few words to show, such as "Starting Python". */
  label: string;
}

export interface Settings {
  /**
   * For the runs and mobs started from now on; each keeps its addresses. A key stays in memory, and
   * goes only to its own `baseUrl`. A provider that is left out loses its keys, and falls back on the proxy.
   */
  providers?: Record<string, Provider>;
  /**
   * The model for every member of the runs and mobs started from now on: an id such as
   * "openai/gpt-5.5" or "rehearsal", or a function. With null, each profile uses its own.
   */
  model?: string | PageModel | null;
  /** Answer from the recording that the author included (`site.replay`), calling no model. */
  replay?: boolean;
}

export interface Provider {
  baseUrl?: string;
  apiKey?: string;
}

export interface CallOptions {
  /** Aborting rejects the call with the signal's reason. */
  signal?: AbortSignal;
}

export interface Mob {
  /** What `pack/info` gives for the pack in use. */
  readonly info: PackInfo;
  readonly site: Site;
  /**
   * Resolves when the worker has gone: with null after `close()`, or else with an error of code
   * `worker_died`. Calls reject from then on. Stored runs resume in a new `loadMob()`.
   */
  readonly closed: Promise<MobpackError | null>;

  /** Call a method of the RPC table. All that runs or reads a team is built on this. */
  rpc(method: string, params?: object, options?: CallOptions): Promise<any>;

  /** Change the settings that are given, and leave the others. */
  configure(settings: Settings): Promise<void>;
  /** Verify another pack and use it from now on. A refusal leaves the old one in use. */
  loadPack(pack: PackSource, options?: CallOptions): Promise<PackInfo>;

  /** Run to the end. A run that fails resolves, with its `error`. Aborting cancels the run. */
  run(request?: RunRequest & CallOptions): Promise<RunReport>;
  /** Start a run, and return while it goes on. Aborting cancels the run. */
  start(request?: RunRequest & CallOptions): Promise<Run>;
  /** Carry an interrupted run on to its end, with the model and addresses that it began with. Aborting cancels the run. */
  resume(runId: string, options?: CallOptions): Promise<RunReport>;
  cancel(runId: string): Promise<void>;
  runs(): Promise<RunSummary[]>;

  /** A mob's events from now on, or from after a cursor (0 for all), until you stop reading. */
  events(mobId: string, options?: { after?: number } & CallOptions): AsyncGenerator<MobEvent>;
  /** Make an empty mob that lasts, or open the stored one of that name. */
  createMob(name?: string): Promise<Roster>;
  /** The members of a mob, such as a run's. */
  roster(mobId: string): Roster;

  /** Stop the worker. Runs under way stay in the store, to be resumed. */
  close(): Promise<void>;
}

export interface Site {
  /** The page's policy lets it reach these origins, its own, and no other. */
  endpoints: string[];
  /** The providers whose keys `web serve --proxy` holds. They need no settings. */
  proxy: string[];
  /** What the recorded run was given, if the author included one. */
  replay: RunRequest | null;
  /** The providers that the profiles of the pack in use name. */
  providers: string[];
  /** False with `store: false`. */
  durable: boolean;
}

export interface RunRequest {
  flow?: string;
  prompt?: string;
  params?: Record<string, unknown>;
  model?: string;
  /** Run in this lasting mob, whose members remember earlier runs. */
  mob?: string;
}

export interface Run {
  runId: string;
  mobId: string;
  /** Events until the run has ended. */
  events(options?: CallOptions): AsyncGenerator<MobEvent>;
  wait(options?: CallOptions): Promise<RunReport>;
  cancel(): Promise<void>;
}

export interface RunSummary {
  run_id: string;
  mob_id: string;
  flow_id: string | null;
  status: "running" | "interrupted" | "completed" | "failed" | "canceled";
  [field: string]: unknown;
}

export interface RunReport extends RunSummary {
  result: unknown;
  outputs: Record<string, unknown>;
  accounting: Record<string, any>;
  error: { cause: string; message: string } | null;
}

export interface Roster {
  mobId: string;
  members(): Promise<Member[]>;
  spawn(profile: string, identity: string): Promise<Member>;
  retire(identity: string): Promise<void>;
  respawn(identity: string): Promise<void>;
  wire(a: string, b: string): Promise<void>;
  unwire(a: string, b: string): Promise<void>;
  /** Send a member a message, and wait for its reply. Aborting cancels that work. */
  ask(identity: string, text: string, options?: CallOptions): Promise<string>;
  history(identity: string): Promise<Message[]>;
}

export interface Member {
  identity: string;
  profile: string;
  state: string;
  wired_to: string[];
  [field: string]: unknown;
}

export interface MobEvent {
  /** Null for live activity, such as `text_delta`, which is not stored. */
  cursor: number | null;
  timestamp: string;
  mob_id: string;
  kind: { type: string; identity?: string; [field: string]: any };
}

export interface PackInfo {
  name: string;
  version: string;
  description: string;
  digest: string;
  signers: { name: string; fingerprint: string }[];
  powers: string[];
  input_schema: object | null;
  default_flow: string | null;
  profiles: Record<string, { model: string; description: string; count: number }>;
  flows: Record<string, { description: string; steps: Record<string, object> }>;
  [field: string]: unknown;
}

/** Every failure but an abort. `code` is stable; `message` names the cause and the remedy. */
export interface MobpackError extends Error {
  name: "MobpackError";
  code: string;
}

export interface PageTool {
  name: string;
  description: string;
  /** A JSON Schema, checked before `run` is called. Default: any object. */
  inputSchema?: object;
  /** A call that a reload interrupted is made again only if one of these is true. */
  readOnly?: boolean;
  idempotent?: boolean;
  /** Return text or any JSON value. What it throws goes to the model as an error. */
  run(args: any, call: { identity: string; key: string; signal: AbortSignal }): unknown;
}

/** Return the reply, or yield it in parts. */
export type PageModel = (
  request: ModelRequest,
  call: { signal: AbortSignal },
) => ReplyPart | Promise<ReplyPart | AsyncIterable<ReplyPart>> | AsyncIterable<ReplyPart>;

export interface ModelRequest {
  member: string;
  role: string;
  system: string;
  messages: Message[];
  tools: { name: string; description: string; input_schema: object }[];
  output_schema: object | null;
}

export type ReplyPart =
  | string
  | {
      text?: string;
      reasoning?: string;
      toolCalls?: { name: string; arguments?: object }[];
      /** Counts towards the run's budget. Without it, tokens are estimated from length. */
      usage?: { inputTokens?: number; outputTokens?: number };
    };

export interface Message {
  role: "user" | "assistant" | "tool";
  blocks: Block[];
}

export type Block =
  | { type: "text" | "reasoning"; text: string }
  | { type: "image"; media_type?: string; data?: string; path?: string }
  | { type: "tool_call"; id: string; name: string; arguments: string }
  | { type: "tool_result"; call_id: string; name: string; content: string; is_error?: boolean };
