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
  /** A sealed site gets its model's weights as it starts. If this browser lacks them, it first waits for this. */
  confirmDownload?: (model: LocalModel) => Promise<void>;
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
  /** The model that the site holds, if it was built with one. Its id is "local", and it is the default. */
  readonly localModel: LocalModel | null;
  /**
   * Resolves when the worker has gone: with null after `close()`, or else with an error of code
   * `worker_died`. Calls reject from then on. Stored runs resume in a new `loadMob()`.
   */
  readonly closed: Promise<MobpackError | null>;

  /** Call a method of the RPC table. All that runs or reads a team is built on this. `files` go with `run/start`. */
  rpc<M extends string>(method: M, params?: ParamsOf<M>, options?: { files?: RunFiles } & CallOptions): Promise<ResultOf<M>>;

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
  /** Go on with a failed run from the steps that failed, to its end. Aborting cancels the run. */
  retry(runId: string, options?: { limits?: Record<string, number> } & CallOptions): Promise<RunReport>;
  /**
   * Answer a question from a `question_asked` event or a report's `questions`, and so let the run go on.
   * `value` fits the question's schema, or is text if it has none.
   */
  answer(runId: string, questionId: string, value: unknown): Promise<void>;
  /** One of a report's `files`. Its type is "application/octet-stream", so that it cannot open as a page. */
  file(runId: string, name: string, options?: CallOptions): Promise<Blob>;
  /** The report as it stands. This sets nothing going. */
  report(runId: string): Promise<RunReport>;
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

/** It fires "change" as `stage` or `heldBytes` changes. */
export interface LocalModel extends EventTarget {
  readonly name: string;
  /** The size of the weights. */
  readonly bytes: number;
  /** How much of them this browser has. */
  readonly heldBytes: number;
  readonly stage: "idle" | "downloading" | "loading" | "ready";
  readonly usesGpu: boolean;
  /** Why this browser cannot run it, or null. */
  readonly obstacle: string | null;
  /** Get and check the weights, which the first run otherwise does. */
  download(): Promise<void>;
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
  files?: RunFiles;
  model?: string;
  /** Run in this lasting mob, whose members remember earlier runs. */
  mob?: string;
}

/** By the name of each input of `format = "file"`. A Blob that is no File is named after its input. */
export type RunFiles = Record<string, Blob | Blob[] | FileList | undefined>;

export interface Run {
  runId: string;
  mobId: string;
  /** Events until the run has ended. */
  events(options?: CallOptions): AsyncGenerator<MobEvent>;
  wait(options?: CallOptions): Promise<RunReport>;
  cancel(): Promise<void>;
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

export type Member = MemberSnapshot;
/** Test `kind.type` to learn its other fields. Live activity, such as `text_delta`, has a null `cursor`. */
export type MobEvent = PublicEvent;

/** Every failure but an abort. `code` is stable; `message` names the cause and the remedy. */
export interface MobpackError extends Error {
  name: "MobpackError";
  code: string;
  /** What it is about, such as the `name` of an input and its `file`. */
  facts: Record<string, any>;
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
      usage?: { inputTokens?: number; outputTokens?: number; costUsd?: number };
    };

export type Message = EventMessage;
export type Block = Message["blocks"][number];

export type ParamsOf<M extends string> = M extends keyof Methods ? Methods[M]["params"] : object;
export type ResultOf<M extends string> = M extends keyof Methods ? Methods[M]["result"] : any;

// Start of what `make generate` writes.

export interface Methods {
  /** Let one waiting call run, or refuse it. */
  "approval/decide": {
    params: { mob_id: string; call_id: string; approve: boolean; reason?: string };
    result: Done;
  };
  /** The tool calls that wait for a decision. */
  "approval/list": {
    params: { mob_id: string };
    result: ApprovalList;
  };
  /** Make one upload of several, which this uses up. */
  "file/join": {
    params: { name: string; upload_ids: string[] };
    result: Upload;
  };
  /** Store a file, or one piece of a large one, for a run that starts within the hour. */
  "file/upload": {
    params: { name: string; data: string };
    result: Upload;
  };
  /** Give a principal scopes and a new token, in place of any that it had. */
  "grant/add": {
    params: { mob_id: string; principal: string; scopes: ("list" | "read_history" | "subscribe_events" | "send_command" | "cancel" | "retire" | "wire_topology" | "live" | "admin_host" | "admin_grants" | "guest")[]; expires_at_ms?: number | null; limits?: Record<string, number | null> };
    result: GrantAdded;
  };
  /** Change some of a grant's limits; null lifts one. Its token stays. Only the owner may. */
  "grant/limit": {
    params: { mob_id: string; principal: string; limits: Record<string, number | null> };
    result: GrantLimited;
  };
  /** A mob's grants, expired ones too. */
  "grant/list": {
    params: { mob_id: string };
    result: GrantList;
  };
  /** Take some of a principal's scopes away, or all. */
  "grant/revoke": {
    params: { mob_id: string; principal: string; scopes?: ("list" | "read_history" | "subscribe_events" | "send_command" | "cancel" | "retire" | "wire_topology" | "live" | "admin_host" | "admin_grants" | "guest")[] | null };
    result: GrantRevoked;
  };
  /** What each principal has used, also if its grant has ended or its runs are removed. */
  "grant/usage": {
    params: { mob_id: string };
    result: HolderList;
  };
  /** Bind the host that wrote this descriptor. Its id is then a member's `placement`. */
  "host/bind": {
    params: { descriptor: Record<string, any> };
    result: HostBound;
  };
  /** The bound hosts, and whether each answers. */
  "host/list": {
    params: Record<string, never>;
    result: HostList;
  };
  /** Stop listening to a host, and retire its members. */
  "host/revoke": {
    params: { host_id: string };
    result: HostRevoked;
  };
  /** The edges that cannot carry a message now. */
  "host/route_installs": {
    params: { mob_id: string };
    result: RouteInstalls;
  };
  /** Retire the member and erase its record. */
  "identity/delete": {
    params: { mob_id: string; identity: string };
    result: Done;
  };
  /** Declare a durable identity, and embody it. */
  "identity/ensure": {
    params: { mob_id: string; spec: MemberSpec };
    result: IdentityStatus;
  };
  /** Every durable identity, embodied or not. */
  "identity/list": {
    params: { mob_id: string };
    result: IdentityList;
  };
  /** Ask the host program for its roster and edges again. */
  "identity/reconcile": {
    params: { mob_id: string };
    result: IdentityList;
  };
  /** Start a new session, as the next generation. */
  "identity/reset": {
    params: { mob_id: string; identity: string };
    result: IdentityStatus;
  };
  /** Take a new lease and fence token. The session stays. */
  "identity/respawn": {
    params: { mob_id: string; identity: string };
    result: IdentityStatus;
  };
  /** Retire the member. Its record stays, so it can resume. */
  "identity/retire": {
    params: { mob_id: string; identity: string };
    result: IdentityStatus;
  };
  /** An identity's state, continuity record and lease. */
  "identity/status": {
    params: { mob_id: string; identity: string };
    result: IdentityStatus;
  };
  /** Embody an identity if it is dormant, and give its member. */
  "identity/wake": {
    params: { mob_id: string; identity: string };
    result: MemberSnapshot;
  };
  /** Who the caller is, the methods that it may call, and its grant's limits and use. */
  "initialize": {
    params: Record<string, never>;
    result: Caller;
  };
  /** The member that live control is about to watch. */
  "live/attach": {
    params: { mob_id: string; identity: string };
    result: MemberSnapshot;
  };
  /** End a member's turn at its next boundary. */
  "live/interrupt": {
    params: { mob_id: string; identity: string };
    result: Canceled;
  };
  /** Join a member's turn with a message, or start one. */
  "live/steer": {
    params: { mob_id: string; identity: string; text: string };
    result: WorkSent;
  };
  /** Add text to a member's system prompt. */
  "member/append_context": {
    params: { mob_id: string; identity: string; text: string; idempotency_key?: string | null };
    result: ContextAppended;
  };
  /** Spawn a member for one turn, and get its answer. */
  "member/ask_helper": {
    params: { mob_id: string; prompt: string; identity?: string | null; profile?: string | null; model?: string | null; launch_mode?: LaunchMode };
    result: HelperResult;
  };
  /** A member, and the start of its last answer. */
  "member/status": {
    params: { mob_id: string; identity: string };
    result: MemberStatus;
  };
  /** Wait until a member has ended more turns than `after_turns`. */
  "member/wait_turn": {
    params: { mob_id: string; identity: string; fence_token?: number | null; after_turns?: number; timeout?: number };
    result: TurnEnded;
  };
  /** Drop a member's queue and end its turn. */
  "mob/cancel_all_work": {
    params: { mob_id: string; identity: string; fence_token?: number | null };
    result: Done;
  };
  /** Drop a queued item, or end its turn. */
  "mob/cancel_work": {
    params: { mob_id: string; work_ref: string };
    result: Done;
  };
  /** Create an empty mob from the loaded pack, or open the one of that name. */
  "mob/create": {
    params: { name?: string | null };
    result: MobSummary;
  };
  /** Create a mob from a definition, or open the one so made under that name. */
  "mob/define": {
    params: { name?: string | null; definition: Record<string, any> | string };
    result: MobSummary;
  };
  /** Remove a mob with its runs, without opening it. */
  "mob/destroy": {
    params: { mob_id: string };
    result: Removed;
  };
  /** Add a member unless it is there. */
  "mob/ensure_member": {
    params: { mob_id: string; spec: MemberSpec };
    result: MemberSnapshot;
  };
  /** A page of stored events after a cursor. */
  "mob/events": {
    params: { mob_id: string; after?: number; limit?: number };
    result: EventPage;
  };
  /** The files that a mob's members have written outside any run. */
  "mob/files": {
    params: { mob_id: string };
    result: FileList;
  };
  /** The members that match all that is given. */
  "mob/find_members": {
    params: { mob_id: string; labels?: Record<string, string>; profile?: string | null; state?: string | null };
    result: MemberList;
  };
  /** End a member's turn at its next boundary. */
  "mob/force_cancel": {
    params: { mob_id: string; identity: string };
    result: Canceled;
  };
  /** End a member's turn now, even mid-stream. */
  "mob/hard_cancel": {
    params: { mob_id: string; identity: string };
    result: Canceled;
  };
  /** A page of a member's transcript. If it has left, `spawned` is its spawn's cursor. */
  "mob/history": {
    params: { mob_id: string; identity: string; start?: number; limit?: number; spawned?: number | null };
    result: HistoryPage;
  };
  /** A mob's team, as `pack/info` gives it. */
  "mob/info": {
    params: { mob_id: string };
    result: PackInfo;
  };
  /** Stop, resume, complete, reset or destroy a mob. */
  "mob/lifecycle": {
    params: { mob_id: string; action: "stop" | "resume" | "complete" | "reset" | "destroy" };
    result: MobSummary;
  };
  /** The mobs that this process drives. */
  "mob/list": {
    params: Record<string, never>;
    result: MobList;
  };
  /** The stored mobs, open or not, but for those that were made for a run. */
  "mob/list_stored": {
    params: Record<string, never>;
    result: StoredMobList;
  };
  /** One member. */
  "mob/member": {
    params: { mob_id: string; identity: string };
    result: MemberSnapshot;
  };
  /** The roster. */
  "mob/members": {
    params: { mob_id: string };
    result: MemberList;
  };
  /** A piece of one of those, as base64 `data` or with `as_text` as `text`. */
  "mob/read_file": {
    params: { mob_id: string; name: string; offset?: number; limit?: number; as_text?: boolean };
    result: FilePiece;
  };
  /** Spawn the members that are missing, and on request retire the rest. */
  "mob/reconcile": {
    params: { mob_id: string; specs: MemberSpec[]; retire_stale?: boolean };
    result: ReconcileReport;
  };
  /** Give a member a new session, as its next generation. */
  "mob/respawn": {
    params: { mob_id: string; identity: string; fence_token?: number | null; initial_message?: string | null };
    result: MemberSnapshot;
  };
  /** Drain and remove a member. */
  "mob/retire": {
    params: { mob_id: string; identity: string; fence_token?: number | null };
    result: Retired;
  };
  /** Start a run with a mob's own team and members. */
  "mob/run": {
    params: { mob_id: string; flow?: string | null; prompt?: string | null; params?: Record<string, any> | null };
    result: RunStarted;
  };
  /** Give a member work. */
  "mob/send": {
    params: { mob_id: string; identity: string; content: string | (Text | Image)[]; handling_mode?: "queue" | "steer"; origin?: "external" | "internal"; work_ref?: string | null; fence_token?: number | null; files?: GivenFile[]; idempotency_key?: string | null };
    result: WorkSent;
  };
  /** Add a member. */
  "mob/spawn": {
    params: { mob_id: string; spec: MemberSpec };
    result: MemberSnapshot;
  };
  /** Add members. Each result is a member, or a failure with its code. */
  "mob/spawn_many": {
    params: { mob_id: string; specs: MemberSpec[] };
    result: SpawnResults;
  };
  /** A mob's state, its newest cursor and its unfinished runs. */
  "mob/status": {
    params: { mob_id: string };
    result: MobStanding;
  };
  /** Remove an edge. */
  "mob/unwire": {
    params: { mob_id: string; a: string; b: string };
    result: Changed;
  };
  /** Wait until members have had their first turn. */
  "mob/wait_kickoff": {
    params: { mob_id: string; identities?: string[] | null; timeout?: number };
    result: MemberList;
  };
  /** Wait for a member's answer to work. */
  "mob/wait_work": {
    params: { mob_id: string; work_ref: string; timeout?: number | null };
    result: WorkResult;
  };
  /** Let two members write to each other. */
  "mob/wire": {
    params: { mob_id: string; a: string; b: string };
    result: Changed;
  };
  /** Add several edges, all or none. */
  "mob/wire_many": {
    params: { mob_id: string; edges: [string, string][] };
    result: Wired;
  };
  /** The loaded pack: its team, flows, signers and powers. */
  "pack/info": {
    params: Record<string, never>;
    result: PackInfo;
  };
  /** Answer a waiting question. `value` fits its schema, or is text if it has none. */
  "question/answer": {
    params: { mob_id: string; question_id: string; value: unknown };
    result: Done;
  };
  /** The questions that wait for an answer. */
  "question/list": {
    params: { mob_id: string };
    result: QuestionList;
  };
  /** Answer one of a run's `questions`, and carry on with the run. */
  "run/answer": {
    params: { run_id: string; question_id: string; value: unknown };
    result: RunTakenUp;
  };
  /** End a run for good, and report on it. */
  "run/cancel": {
    params: { run_id: string };
    result: RunReport;
  };
  /** The files that a run has written. */
  "run/files": {
    params: { run_id: string };
    result: FileList;
  };
  /** The report as it stands. */
  "run/get": {
    params: { run_id: string };
    result: RunReport;
  };
  /** The parameters that a run was given, and the files that they name. */
  "run/input": {
    params: { run_id: string };
    result: GivenInput;
  };
  /** Every stored run, newest first. */
  "run/list": {
    params: Record<string, never>;
    result: RunList;
  };
  /** Remove the runs with fresh members that ended over `older_than` seconds ago. */
  "run/prune": {
    params: { older_than?: number };
    result: Removed;
  };
  /** A piece of one of those, as base64 `data` or with `as_text` as `text`. */
  "run/read_file": {
    params: { run_id: string; name: string; offset?: number; limit?: number; as_text?: boolean };
    result: FilePiece;
  };
  /** A piece of one of those, as base64 `data` or with `as_text` as `text`. */
  "run/read_input": {
    params: { run_id: string; name: string; offset?: number; limit?: number; as_text?: boolean };
    result: FilePiece;
  };
  /** Give a run the title under which it is listed. An empty one restores its own. */
  "run/rename": {
    params: { run_id: string; title: string };
    result: Done;
  };
  /** Carry on with an interrupted run. An ended one is left as it is. */
  "run/resume": {
    params: { run_id: string; subscribe?: boolean };
    result: RunTakenUp;
  };
  /** Go on with a failed run from the steps that failed. Only the owner may change `limits`. */
  "run/retry": {
    params: { run_id: string; subscribe?: boolean; limits?: Record<string, number | null> };
    result: RunTakenUp;
  };
  /** Remove runs that have ended, with their members. */
  "run/rm": {
    params: { run_ids: string[] };
    result: Removed;
  };
  /** Start a run, with fresh members unless it names a mob. */
  "run/start": {
    params: { flow?: string | null; prompt?: string | null; params?: Record<string, any> | null; model?: string | null; mob?: string | null; files?: Record<string, GivenFile | GivenFile[]>; subscribe?: boolean; idempotency_key?: string | null };
    result: RunTakenUp;
  };
  /** The report once the run has ended. An interrupted run is resumed. */
  "run/wait": {
    params: { run_id: string };
    result: RunReport;
  };
  /** Have a message sent or a flow run by the clock. */
  "schedule/create": {
    params: { trigger: ScheduleTrigger; target: ScheduleTarget; name?: string | null; description?: string | null; misfire_policy?: ScheduleMisfirePolicy | null; overlap_policy?: "skip_if_running" | "allow_concurrent" | null; missing_target_policy?: "mark_misfired" | "skip" | null; mob_id: string };
    result: Schedule;
  };
  /** End a schedule for good. */
  "schedule/delete": {
    params: { schedule_id: string; mob_id: string };
    result: Schedule;
  };
  /** One schedule, ended or not. */
  "schedule/get": {
    params: { schedule_id: string; mob_id: string };
    result: Schedule;
  };
  /** Active and paused schedules. */
  "schedule/list": {
    params: { mob_id: string };
    result: ScheduleList;
  };
  /** The latest firings. */
  "schedule/occurrences": {
    params: { schedule_id: string; limit?: number; mob_id: string };
    result: OccurrenceList;
  };
  /** Stop firing until resumed. */
  "schedule/pause": {
    params: { schedule_id: string; mob_id: string };
    result: Schedule;
  };
  /** Fire again, from the next time on. */
  "schedule/resume": {
    params: { schedule_id: string; mob_id: string };
    result: Schedule;
  };
  /** Replace the parts that are given. */
  "schedule/update": {
    params: { schedule_id: string; trigger?: ScheduleTrigger | null; target?: ScheduleTarget | null; name?: string | null; description?: string | null; misfire_policy?: ScheduleMisfirePolicy | null; overlap_policy?: "skip_if_running" | "allow_concurrent" | null; missing_target_policy?: "mark_misfired" | "skip" | null; mob_id: string };
    result: Schedule;
  };
  /** End a stream. */
  "stream/close": {
    params: { stream_id: string };
    result: Done;
  };
  /** Wait for the next batch. It may be empty. The client asks, so it sets its own pace. */
  "stream/next": {
    params: { stream_id: string };
    result: EventBatch;
  };
  /** Subscribe to a mob's events, from a cursor or from now. */
  "stream/open": {
    params: { mob_id: string; after?: number | null };
    result: StreamOpened;
  };
  /** Attach proof to an item. */
  "workgraph/add_evidence": {
    params: { id: string; expected_revision: number; evidence: WorkGraphEvidence; mob_id: string };
    result: OneItem;
  };
  /** Bind a member to an item. */
  "workgraph/attention/bind": {
    params: { id: string; target: string; mode?: "pursue" | "coordinate" | "review" | "falsify" | "judge" | "observe"; mob_id: string };
    result: OneBinding;
  };
  /** One binding. */
  "workgraph/attention/get": {
    params: { binding_id: string; mob_id: string };
    result: OneBinding;
  };
  /** Live bindings. */
  "workgraph/attention/list": {
    params: { mob_id: string };
    result: BindingList;
  };
  /** Hold the overlay back. */
  "workgraph/attention/pause": {
    params: { binding_id: string; expected_revision: number; mob_id: string };
    result: OneBinding;
  };
  /** Hand a binding on. */
  "workgraph/attention/reassign": {
    params: { binding_id: string; expected_revision: number; target: string; mob_id: string };
    result: OneBinding;
  };
  /** Show it again. */
  "workgraph/attention/resume": {
    params: { binding_id: string; expected_revision: number; mob_id: string };
    result: OneBinding;
  };
  /** End a binding. */
  "workgraph/attention/stop": {
    params: { binding_id: string; expected_revision: number; mob_id: string };
    result: OneBinding;
  };
  /** Hold an item until it is released. */
  "workgraph/block": {
    params: { id: string; expected_revision: number; mob_id: string };
    result: OneItem;
  };
  /** Take a ready item, or renew a lease. */
  "workgraph/claim": {
    params: { id: string; expected_revision: number; lease_seconds?: number | null; owner: string; mob_id: string };
    result: OneItem;
  };
  /** End an item for good. */
  "workgraph/close": {
    params: { id: string; expected_revision: number; status?: "completed" | "cancelled" | "failed"; mob_id: string };
    result: OneItem;
  };
  /** Add an item. */
  "workgraph/create": {
    params: { title: string; description?: string; priority?: "high" | "medium" | "low"; labels?: string[]; mob_id: string };
    result: OneItem;
  };
  /** Changes, oldest first. */
  "workgraph/events": {
    params: { after_seq?: number; limit?: number; mob_id: string };
    result: ChangeList;
  };
  /** One item. */
  "workgraph/get": {
    params: { id: string; mob_id: string };
    result: OneItem;
  };
  /** Add an item and bind a member to it. */
  "workgraph/goal/create": {
    params: { title: string; target: string; mode?: "pursue" | "coordinate" | "review" | "falsify" | "judge" | "observe"; description?: string; mob_id: string };
    result: OneBinding;
  };
  /** Share a graph with other mobs. */
  "workgraph/join": {
    params: { namespace: string; mob_id: string };
    result: null;
  };
  /** Link two items. */
  "workgraph/link": {
    params: { kind: "blocks" | "parent" | "related" | "supersedes" | "derived_from"; from_id: string; to_id: string; mob_id: string };
    result: OneItem;
  };
  /** Items, most urgent first. */
  "workgraph/list": {
    params: { labels?: string[]; limit?: number; statuses?: ("open" | "in_progress" | "blocked" | "completed" | "cancelled" | "failed")[]; include_terminal?: boolean; mob_id: string };
    result: ItemList;
  };
  /** What can be claimed. */
  "workgraph/ready": {
    params: { labels?: string[]; limit?: number; mob_id: string };
    result: ItemList;
  };
  /** Reopen a claimed or blocked item. */
  "workgraph/release": {
    params: { id: string; expected_revision: number; mob_id: string };
    result: OneItem;
  };
  /** Live items and their attention. */
  "workgraph/snapshot": {
    params: { labels?: string[]; limit?: number; mob_id: string };
    result: WorkGraphSnapshot;
  };
  /** Change an item's fields. */
  "workgraph/update": {
    params: { id: string; expected_revision: number; title?: string | null; description?: string | null; priority?: "high" | "medium" | "low" | null; labels?: string[] | null; mob_id: string };
    result: OneItem;
  };
}

export interface Access {
  principal: string;
  scopes: ("list" | "read_history" | "subscribe_events" | "send_command" | "cancel" | "retire" | "wire_topology" | "live" | "admin_host" | "admin_grants" | "guest")[];
  expires_at_ms: number | null;
  limits: GrantLimits;
}

export interface Accounting {
  cost_usd: number | null;
  usage_total: Spent;
  members: Record<string, Spent>;
}

export interface Approval {
  call_id: string;
  identity: string;
  tool: string;
  arguments: string;
}

export interface ApprovalDecided {
  type: "approval_decided";
  agent_identity: string;
  call_id: string;
  approved: boolean;
  reason: string;
}

export interface ApprovalList {
  approvals: Approval[];
}

export interface ApprovalRequested {
  type: "approval_requested";
  agent_identity: string;
  call_id: string;
  tool: string;
  arguments: string;
  run_id: string;
}

export interface BindingList {
  bindings: WorkGraphBinding[];
}

export interface BudgetOpened {
  type: "budget_opened";
  budget: string;
  limits: Record<string, number | null> | null;
  model: string | null;
}

export interface BudgetStopped {
  type: "budget_stopped";
  budget: string;
  cause: string;
  reason: string;
}

export interface Caller {
  principal: string | null;
  scopes: ("list" | "read_history" | "subscribe_events" | "send_command" | "cancel" | "retire" | "wire_topology" | "live" | "admin_host" | "admin_grants" | "guest")[] | null;
  methods: string[];
  expires_at_ms: number | null;
  limits: GrantLimits | null;
  used: Used | null;
}

export interface Canceled {
  canceled: boolean;
}

export interface ChangeList {
  events: WorkGraphEvent[];
}

export interface Changed {
  changed: boolean;
}

export interface ChildCreated {
  type: "child_mob_created";
  child: string;
  owner: string;
}

export interface ChildDestroyed {
  type: "child_mob_destroyed";
  child: string;
}

export interface ContextAppended {
  applied: boolean;
}

export interface ContinuityRecord {
  identity: string;
  agent_runtime_id: string;
  session_id: string;
  generation: number;
  checkpoint_version: number;
  role: string;
}

export interface DefinitionChanged {
  type: "mob_definition_changed";
  digest: string | null;
  signers: string[];
}

export interface Delta {
  identity: string;
  serves_map?: boolean;
  type: "text_delta" | "reasoning_delta" | "reply_restarted";
  delta: string;
}

export interface Done {
}

export interface Edge {
  a: string;
  b: string;
}

export interface EventBatch {
  events: PublicEvent[];
  ended: boolean;
}

export interface EventEdge {
  a: string;
  b: string;
}

export interface EventFile {
  sha256: string;
  size: number;
  media_type: string;
  text_sha256?: string;
}

export interface EventMessage {
  role: "user" | "assistant" | "tool";
  blocks: (TextBlock | ImageBlock | FileBlock | ToolCallBlock | ToolResultBlock)[];
}

export interface EventPage {
  events: PublicEvent[];
}

export interface EventToolAccess {
  type?: "inherit" | "allow_list" | "deny_list" | "read_only";
  value?: string[];
}

export interface Failure {
  identity: string;
  code: string;
  message: string;
}

export interface File {
  type: "file";
  media_type?: string;
  data?: string;
  path?: string;
  name?: string;
}

export interface FileBlock {
  type: "file";
  media_type?: string;
  data?: string;
  path?: string;
  name?: string;
}

export interface FileList {
  files: RunFile[];
}

export interface FilePiece {
  data: string | null;
  text: string | null;
  next_offset: number | null;
  sha256: string;
}

export interface FilesChanged {
  type: "files_changed";
  run_id: string;
  files: Record<string, EventFile | null>;
}

export interface FlowCanceled {
  type: "flow_canceled";
  run_id: string;
  flow_id: string | null;
  cause: string;
}

export interface FlowCompleted {
  type: "flow_completed";
  run_id: string;
  flow_id: string | null;
}

export interface FlowFailed {
  type: "flow_failed";
  run_id: string;
  flow_id: string | null;
  reason: string;
  cause: string;
}

export interface FlowInfo {
  description: string;
  result: string | null;
  params: Record<string, "text" | "json">;
  steps: Record<string, StepInfo>;
  loops: Record<string, LoopInfo>;
}

export interface FlowResumed {
  type: "flow_resumed";
  run_id: string;
  limits: Record<string, number | null>;
}

export interface FlowRetried {
  type: "flow_retried";
  run_id: string;
}

export interface FlowStarted {
  type: "flow_started";
  run_id: string;
  flow_id: string | null;
  params: Record<string, any>;
  lead: string | null;
  result_step: string | null;
  result_rivals: string[];
  model: string | null;
  limits: Record<string, number | null>;
  parent_budget: string;
}

export interface GivenFile {
  upload_id?: string | null;
  name?: string | null;
  text?: string | null;
  data?: string | null;
}

export interface GivenInput {
  params: Record<string, any>;
  files: RunFile[];
}

export interface GrantAdded {
  grant: Access;
  token: string;
}

export interface GrantLimited {
  grant: Access;
}

export interface GrantLimits {
  max_tokens: number | null;
  max_cost_usd: number | null;
  max_runs_at_once: number | null;
  max_calls_at_once: number | null;
  max_stored_bytes: number | null;
}

export interface GrantList {
  grants: Access[];
}

export interface GrantRevoked {
  removed: boolean;
}

export interface HelperCharged {
  type: "helper_charged";
  budget: string;
}

export interface HelperResult {
  member: MemberSnapshot;
  output: string;
  usage: Spending;
}

export interface HistoryPage {
  messages: ShownMessage[];
  total: number;
}

export interface HolderList {
  holders: HolderUse[];
}

export interface HolderUse {
  principal: string;
  limits: GrantLimits;
  used: Used;
}

export interface HostBound {
  host_id: string;
  authority_epoch: number;
  capabilities: Record<string, any>;
}

export interface HostInfo {
  host_id: string;
  bind_phase: string;
  authority_epoch: number;
  endpoint: string;
  capabilities: Record<string, any>;
  control_reachability: "reachable" | "unreachable";
  materialized_member_count: number;
}

export interface HostList {
  hosts: HostInfo[];
}

export interface HostRevoked {
  host_id: string;
  released_members: string[];
}

export interface IdentityList {
  identities: IdentityStatus[];
}

export interface IdentityStatus {
  identity: string;
  state: "dormant" | "active" | "retiring" | "suspended" | "broken" | "uninitialized";
  profile: string;
  labels: Record<string, string>;
  record: ContinuityRecord | null;
  lease: Lease | null;
  error: string | null;
}

export interface Image {
  type: "image";
  media_type?: string;
  data?: string;
  path?: string;
}

export interface ImageBlock {
  type: "image";
  media_type?: string;
  data?: string;
  path?: string;
}

export interface ItemCompleted {
  run_id: string;
  step_id: string;
  place: string;
  type: "item_completed";
  index: number;
  reply: number;
  done: number;
  count: number;
}

export interface ItemFailed {
  run_id: string;
  step_id: string;
  place: string;
  type: "item_failed";
  index: number;
  reason: string;
  retried: boolean;
}

export interface ItemList {
  items: WorkGraphItem[];
}

export interface ItemStarted {
  run_id: string;
  step_id: string;
  place: string;
  type: "item_started";
  index: number;
  attempt: number;
  agent_identity: string;
  work_ref: string;
}

export interface ItemsBegun {
  run_id: string;
  step_id: string;
  place: string;
  type: "items_begun";
  count: number;
  is_map: boolean;
  outputs_seen: number;
}

export interface KickoffUpdated {
  type: "member_kickoff_updated";
  agent_identity: string;
  phase: string;
}

export interface LaunchMode {
  mode?: "fresh" | "resume" | "fork";
  session_id?: string | null;
  source?: string | null;
  last_messages?: number | null;
}

export interface Lease {
  identity: string;
  fencing_token: number;
  ttl_seconds: number;
}

export interface LimitReached {
  type: "limit_reached";
  budget: string;
  limit: string;
  count: number;
}

export interface Lineage {
  parent: string;
  depth: number;
  ceiling: string[];
  delegation?: string;
}

export interface ListedMob {
  mob_id: string;
  status: string;
  name: string;
  members: number;
  runs: number;
  is_open: boolean;
  has_schedule: boolean;
  last_active_at: string | null;
}

export interface LoopEnded {
  type: "loop_ended";
  run_id: string;
  loop_id: string;
  place: string;
  status: "completed" | "failed" | "skipped" | "canceled";
  reason: string;
}

export interface LoopInfo {
  depends_on: string[];
  loop: string | null;
  max_iterations: number;
}

export interface LoopIterated {
  type: "loop_iteration_started";
  run_id: string;
  loop_id: string;
  place: string;
  iteration: number;
}

export interface MemberList {
  members: MemberSnapshot[];
}

export interface MemberRecast {
  type: "member_recast";
  agent_identity: string;
  role: string;
  runtime_mode: "autonomous_host" | "turn_driven";
}

export interface MemberRefenced {
  type: "member_refenced";
  agent_identity: string;
  fence_token: number;
}

export interface MemberReset {
  type: "member_reset";
  agent_identity: string;
  generation: number;
}

export interface MemberRetired {
  type: "member_retired";
  agent_identity: string;
  generation: number;
  role: string;
}

export interface MemberSnapshot {
  identity: string;
  profile: string;
  state: "active" | "retiring" | "broken" | "completed";
  wired_to: string[];
  labels: Record<string, string>;
  generation: number;
  fence_token: number;
  session_id: string;
  runtime_mode: "autonomous_host" | "turn_driven";
  kickoff: string | null;
  busy: boolean;
  queued: number;
  turns: number;
  tokens_used: number;
  durable: boolean;
  host: string | null;
  error: string | null;
}

export interface MemberSpawned {
  type: "member_spawned";
  agent_identity: string;
  role: string;
  generation: number;
  fence_token: number;
  session_id: string;
  runtime_mode: "autonomous_host" | "turn_driven";
  labels: Record<string, string>;
  instructions: string[];
  context: unknown;
  model: string | null;
  access: EventToolAccess | null;
  addressable: boolean | null;
  lineage: Lineage | null;
  durable: boolean;
  host: string | null;
  serves_map: boolean;
  follows_profile_mode: boolean;
  agent_runtime_id: RuntimeId;
}

export interface MemberSpec {
  identity: string;
  profile: string;
  labels?: Record<string, string>;
  initial_message?: string | null;
  runtime_mode?: "autonomous_host" | "turn_driven" | null;
  additional_instructions?: string[];
  context?: unknown;
  model?: string | null;
  launch_mode?: LaunchMode;
  tool_access_policy?: ToolAccess | null;
  addressable?: boolean | null;
  placement?: string | null;
}

export interface MemberStatus {
  member: MemberSnapshot;
  last_status: string | null;
  output_preview: string | null;
  error: string | null;
}

export interface MemberUpdated {
  type: "member_updated";
  agent_identity: string;
  labels: Record<string, string>;
  instructions: string[];
}

export interface MembersUnwired {
  type: "members_unwired";
  a: string;
  b: string;
}

export interface MembersWired {
  type: "members_wired";
  a: string;
  b: string;
}

export interface MembersWiredBatch {
  type: "members_wired_batch";
  edges: EventEdge[];
}

export interface MessageAdded {
  identity: string;
  serves_map?: boolean;
  type: "message";
  message: EventMessage;
}

export interface MobCompleted {
  type: "mob_completed";
}

export interface MobCreated {
  type: "mob_created";
  name: string;
  digest: string | null;
  signers: string[];
}

export interface MobDestroying {
  type: "mob_destroying";
}

export interface MobList {
  mobs: MobSummary[];
}

export interface MobReset {
  type: "mob_reset";
}

export interface MobResumed {
  type: "mob_resumed";
}

export interface MobStanding {
  mob_id: string;
  status: "Creating" | "Running" | "Stopped" | "Completed" | "Destroyed";
  cursor: number;
  runs: string[];
}

export interface MobStopped {
  type: "mob_stopped";
}

export interface MobSummary {
  mob_id: string;
  status: "Creating" | "Running" | "Stopped" | "Completed" | "Destroyed";
}

export interface ModelPinned {
  type: "mob_model_pinned";
  model: string;
}

export interface OccurrenceList {
  occurrences: ScheduleOccurrence[];
}

export interface OneBinding {
  binding: WorkGraphBinding;
}

export interface OneItem {
  item: WorkGraphItem;
}

export interface OutstandingEdge {
  edge_a: string;
  edge_b: string;
  host: string;
}

export interface PackInfo {
  name: string;
  version: string;
  description: string;
  digest: string | null;
  signers: Signature[];
  powers: string[];
  unsupported: string[];
  input_schema: Record<string, any> | null;
  file_inputs: Record<string, "one" | "several">;
  default_flow: string | null;
  orchestrator: string | null;
  wiring: [string, string][];
  profiles: Record<string, ProfileInfo>;
  flows: Record<string, FlowInfo>;
  served?: Served;
}

export interface PayerSet {
  type: "mob_payer_set";
  granted_by: string;
  principal: string;
}

export interface PeerNote {
  sender: string;
  hops: number;
  chain: string[];
  request: string;
  settles: string;
}

export interface ProfileInfo {
  model: string;
  description: string;
  count: number;
  tools: string[];
}

export interface PublicEvent {
  cursor: number | null;
  timestamp: string;
  mob_id: string;
  kind:
    | TurnStarted
    | Delta
    | MessageAdded
    | MobCreated
    | DefinitionChanged
    | ModelPinned
    | PayerSet
    | MobStopped
    | MobResumed
    | MobCompleted
    | MobReset
    | MobDestroying
    | ChildCreated
    | ChildDestroyed
    | MemberSpawned
    | MemberRefenced
    | MemberUpdated
    | MemberRecast
    | RetirementStarted
    | MemberRetired
    | MemberReset
    | KickoffUpdated
    | MembersWired
    | MembersWiredBatch
    | MembersUnwired
    | WorkQueued
    | WorkStarted
    | WorkJoined
    | WorkCanceling
    | WorkFinished
    | WorkDropped
    | ApprovalRequested
    | ApprovalDecided
    | BudgetOpened
    | UsageRecorded
    | UsageForwarded
    | HelperCharged
    | WaitExcused
    | TimeCorrected
    | LimitReached
    | BudgetStopped
    | QuestionAsked
    | QuestionAnswered
    | FlowStarted
    | FlowResumed
    | FilesChanged
    | FlowRetried
    | FlowCompleted
    | FlowFailed
    | FlowCanceled
    | StepDispatched
    | StepTargetCompleted
    | StepTargetFailed
    | ItemsBegun
    | ItemStarted
    | ItemCompleted
    | ItemFailed
    | StepCompleted
    | StepFailed
    | StepSkipped
    | StepCanceled
    | LoopIterated
    | LoopEnded
    | TopologyViolation
    | SupervisorEscalation
    | SupervisorEscalationFailed;
}

export interface Question {
  question_id: string;
  text: string;
  schema: Record<string, any> | null;
  identity: string;
}

export interface QuestionAnswered {
  type: "question_answered";
  agent_identity: string;
  question_id: string;
  reply: number;
  text?: string;
}

export interface QuestionAsked {
  type: "question_asked";
  agent_identity: string;
  question_id: string;
  text: string;
  schema: Record<string, any> | null;
  run_id: string;
}

export interface QuestionList {
  questions: Question[];
}

export interface Reasoning {
  type: "reasoning";
  text: string;
}

export interface ReconcileReport {
  desired: string[];
  retained: MemberSnapshot[];
  spawned: MemberSnapshot[];
  retired: MemberSnapshot[];
  failures: Failure[];
}

export interface Removed {
  run_ids: string[];
  mob_ids: string[];
  freed_bytes: number;
  kept: string[];
}

export interface Retired {
  member: MemberSnapshot | null;
}

export interface RetirementStarted {
  type: "member_retirement_started";
  agent_identity: string;
  respawn: boolean;
}

export interface RouteInstalls {
  complete: boolean;
  outstanding: OutstandingEdge[];
}

export interface RunError {
  cause: string;
  message: string;
}

export interface RunFile {
  name: string;
  size: number;
  media_type: string;
  sha256: string;
}

export interface RunList {
  runs: RunSummary[];
}

export interface RunReport {
  run_id: string;
  mob_id: string;
  flow_id: string | null;
  status: "running" | "interrupted" | "parked" | "completed" | "failed" | "canceled" | "damaged";
  name: string;
  digest: string | null;
  title: string;
  model: string | null;
  started_at: string;
  first_cursor: number;
  ended_at: string | null;
  error: RunError | null;
  retries: number;
  awaits: "approval" | "answer" | null;
  started_by: string | null;
  result: unknown;
  outputs: Record<string, any>;
  accounting: Accounting;
  approvals: Approval[];
  questions: Question[];
  warnings: RunWarning[];
  files: RunFile[];
}

export interface RunStarted {
  run_id: string;
  mob_id: string;
}

export interface RunSummary {
  run_id: string;
  mob_id: string;
  flow_id: string | null;
  status: "running" | "interrupted" | "parked" | "completed" | "failed" | "canceled" | "damaged";
  name: string;
  digest: string | null;
  title: string;
  model: string | null;
  started_at: string;
  first_cursor: number;
  ended_at: string | null;
  error: RunError | null;
  retries: number;
  awaits: "approval" | "answer" | null;
  started_by: string | null;
}

export interface RunTakenUp {
  run_id: string;
  mob_id: string;
  stream_id: string | null;
}

export interface RunWarning {
  code: "limit_reached" | "step_failed" | "result_skipped";
  message: string;
  subject: string;
}

export interface RuntimeId {
  identity: string;
  generation: number;
}

export interface Schedule {
  schedule_id: string;
  name: string;
  description: string;
  trigger: ScheduleTrigger;
  target: ScheduleTarget;
  misfire_policy: ScheduleMisfirePolicy;
  overlap_policy: "skip_if_running" | "allow_concurrent";
  missing_target_policy: "mark_misfired" | "skip";
  author: string | null;
  status: "active" | "paused" | "finished" | "deleted";
  reason: string;
  next_due_utc: string | null;
  last_due_utc: string | null;
  occurrences: number;
}

export interface ScheduleAction {
  type: "send" | "prompt";
  content?: string;
  prompt?: string;
}

export interface ScheduleList {
  schedules: Schedule[];
}

export interface ScheduleMisfirePolicy {
  type: "skip" | "catch_up_within";
  window_seconds?: number | null;
}

export interface ScheduleOccurrence {
  occurrence_id: string;
  due_at_utc: string;
  at_utc: string;
  status: "started" | "skipped" | "misfired" | "failed";
  reason: string;
  work_ref: string | null;
  run_id: string | null;
}

export interface ScheduleTarget {
  type: "member" | "flow" | "current_session";
  target_kind?: "mob" | "session";
  mob_id?: string | null;
  member_id?: string | null;
  action?: ScheduleAction | null;
  flow_id?: string | null;
  params?: Record<string, any>;
}

export interface ScheduleTrigger {
  type: "once" | "interval" | "calendar";
  due_at_utc?: string | null;
  every_seconds?: number | null;
  start_at_utc?: string | null;
  end_at_utc?: string | null;
  timezone?: string | null;
  minute?: number | number[] | ScheduleValues | null;
  hour?: number | number[] | ScheduleValues | null;
  day_of_month?: number | number[] | ScheduleValues | null;
  month?: number | number[] | ScheduleValues | null;
  day_of_week?: number | number[] | ScheduleValues | null;
}

export interface ScheduleValues {
  kind: "any" | "values";
  values?: number[];
}

export interface Served {
  mob_id: string;
}

export interface ShownMessage {
  role: "user" | "assistant" | "tool";
  blocks: (Text | Image | File | Reasoning | ToolCall | ToolResult)[];
}

export interface Signature {
  name: string;
  fingerprint: string;
  status:
    | "trusted"
    | "unknown"
    | "revoked"
    | "expired"
    | "too_old"
    | "wrong_pack"
    | "wrong_key"
    | "invalid";
  claimed_name: string;
  signed_at: string | null;
  expires: string | null;
  revision: string | null;
}

export interface SpawnResults {
  results: (MemberSnapshot | Failure)[];
}

export interface Spending {
  input_tokens?: number;
  output_tokens?: number;
  cached_tokens?: number;
  reasoning_tokens?: number;
  model_calls?: number;
  tool_calls?: number;
  priced_calls?: number;
  priced_usd?: number;
}

export interface Spent {
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  reasoning_tokens: number;
  model_calls: number;
  tool_calls: number;
  total_tokens: number;
  cost_usd: number | null;
}

export interface StepCanceled {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_canceled";
}

export interface StepCompleted {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_completed";
  shape: "bare" | "by_target" | "list" | "only_item" | "items";
  is_json: boolean;
}

export interface StepDispatched {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_dispatched";
  target: RuntimeId;
  work_ref: string;
  message: number;
  attempt: number;
}

export interface StepFailed {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_failed";
  reason: string;
}

export interface StepInfo {
  role: string;
  depends_on: string[];
  loop: string | null;
  branch: string | null;
  kind: "turn" | "code" | "ask";
  tool: string | null;
  for_each: string | null;
}

export interface StepSkipped {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_skipped";
  reason: string;
}

export interface StepTargetCompleted {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_target_completed";
  target: RuntimeId;
  reply: number;
}

export interface StepTargetFailed {
  run_id: string;
  step_id: string;
  place: string;
  type: "step_target_failed";
  target: RuntimeId;
  reason: string;
  retried: boolean;
}

export interface StoredMobList {
  mobs: ListedMob[];
}

export interface StreamOpened {
  stream_id: string;
}

export interface SupervisorEscalation {
  type: "supervisor_escalation";
  run_id: string;
  step_id: string;
  escalated_to: string;
  work_ref: string;
}

export interface SupervisorEscalationFailed {
  type: "supervisor_escalation_failed";
  run_id: string;
  step_id: string;
  reason: string;
}

export interface Text {
  type: "text";
  text: string;
}

export interface TextBlock {
  type: "text" | "reasoning";
  text: string;
}

export interface TimeCorrected {
  type: "time_corrected";
  budget: string;
  active_ms: number;
}

export interface ToolAccess {
  type?: "inherit" | "allow_list" | "deny_list" | "read_only";
  value?: string[];
}

export interface ToolCall {
  type: "tool_call";
  id: string;
  name: string;
  arguments: string;
}

export interface ToolCallBlock {
  type: "tool_call";
  id: string;
  name: string;
  arguments: string;
}

export interface ToolResult {
  type: "tool_result";
  call_id: string;
  name: string;
  content: string;
  is_error?: boolean;
  images?: (Image | File)[];
}

export interface ToolResultBlock {
  type: "tool_result";
  call_id: string;
  name: string;
  content: string;
  is_error?: boolean;
  images?: (ImageBlock | FileBlock)[];
}

export interface TopologyViolation {
  type: "topology_violation";
  from_role: string;
  to_role: string;
}

export interface TurnEnded {
  outcome: "completed" | "failed" | "timed_out" | "replaced";
  member: MemberSnapshot | null;
}

export interface TurnOptions {
  timeout_ms?: number;
  output_schema?: Record<string, any>;
  allowed_tools?: string[];
  blocked_tools?: string[];
  is_notice?: boolean;
  fresh?: boolean;
}

export interface TurnStarted {
  identity: string;
  serves_map?: boolean;
  type: "turn_started";
}

export interface Upload {
  upload_id: string;
  name: string;
  size: number;
  media_type: string;
  sha256: string;
}

export interface Usage {
  input_tokens?: number;
  output_tokens?: number;
  cached_tokens?: number;
  reasoning_tokens?: number;
  cache_write_tokens?: number;
  cost_usd?: number;
}

export interface UsageForwarded {
  type: "usage_forwarded";
  spender: string;
  budget: string;
  usage: Usage;
  tool_calls: number;
}

export interface UsageRecorded {
  type: "usage_recorded";
  agent_identity: string;
  budget: string;
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  reasoning_tokens: number;
  tool_calls: number;
  worked: boolean;
  cost_usd: number | null;
}

export interface Used {
  runs: number;
  runs_at_once: number;
  tokens: number;
  cost_usd: number | null;
  stored_bytes: number;
}

export interface WaitExcused {
  type: "wait_excused";
  budget: string;
}

export interface Wired {
  wired: Edge[];
}

export interface WorkCanceling {
  type: "work_canceling";
  agent_identity: string;
}

export interface WorkDropped {
  type: "work_dropped";
  agent_identity: string;
  work_ref: string;
  reason: string;
}

export interface WorkFinished {
  type: "work_finished";
  agent_identity: string;
  status: "completed" | "failed" | "canceled" | "timed_out" | "budget_exhausted";
  reply: number;
  error: string;
  text?: string;
}

export interface WorkGraphBinding {
  binding_id: string;
  work_ref: string;
  target: string;
  mode: "pursue" | "coordinate" | "review" | "falsify" | "judge" | "observe";
  status: "active" | "paused" | "superseded" | "stopped";
  revision: number;
}

export interface WorkGraphClaim {
  owner: string;
  claimed_at: string;
  lease_expires_at: string | null;
}

export interface WorkGraphEvent {
  seq: number;
  at: string;
  kind: string;
  item_id: string;
  actor?: string | null;
  binding_id?: string | null;
}

export interface WorkGraphEvidence {
  kind: string;
  id: string;
  summary?: string;
}

export interface WorkGraphItem {
  id: string;
  title: string;
  description: string;
  status: "open" | "in_progress" | "blocked" | "completed" | "cancelled" | "failed";
  priority: "high" | "medium" | "low";
  labels: string[];
  claim: WorkGraphClaim | null;
  revision: number;
  evidence_refs: WorkGraphEvidence[];
  links: WorkGraphItemLink[];
  waiting_on: string[];
  attended_by: string[];
}

export interface WorkGraphItemLink {
  kind: "blocks" | "parent" | "related" | "supersedes" | "derived_from";
  from_id: string;
  to_id: string;
}

export interface WorkGraphSnapshot {
  items: WorkGraphItem[];
  ready: string[];
  attention: WorkGraphBinding[];
  last_seq: number;
}

export interface WorkJoined {
  type: "work_joined";
  agent_identity: string;
  work_ref: string;
}

export interface WorkQueued {
  type: "work_queued";
  agent_identity: string;
  work_ref: string;
  kind: "host" | "kickoff" | "peer" | "step" | "delegate";
  message: number;
  budget: string;
  steer: boolean;
  peer: PeerNote | null;
  options: TurnOptions | null;
  text?: string;
}

export interface WorkResult {
  work_ref: string;
  identity: string;
  status: string;
  output: string;
  error: string;
}

export interface WorkSent {
  work_ref: string;
}

export interface WorkStarted {
  type: "work_started";
  agent_identity: string;
  work_refs: string[];
  news: number;
}

// End of what `make generate` writes.
