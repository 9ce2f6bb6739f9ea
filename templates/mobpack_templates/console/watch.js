// One run as the console sees it: a fold over its mob's events, and the roster as last read.
// Looking takes no lock and sets nothing going. Only `act` and `drive` may.

import { Conversation } from "./conversation.js";
import { CostTally } from "./cost.js";
import { PAGE, POLL_MS, REDRAW_MS, REFRESH_MS, REFRESH_REST } from "./limits.js";
import { Steps } from "./steps.js";
import { SERVED_MOB, Shown, failure, isInterrupted, isPassing, sleep, stateInList } from "./ui.js";

const FLOW_PREFIX = "__flow_";
const RUN_ENDS = ["flow_completed", "flow_failed", "flow_canceled"];

export class Watch {
  /** @type {Map<string, Member>} With those that have retired. */
  members = new Map();
  /** @type {Approval[]} */
  approvals = [];
  /** @type {Question[]} */
  questions = [];
  /** @type {string | null} The member whose transcript is shown. */
  selected = null;
  /** Until the visitor picks a member, the transcript goes where the work is. */
  picked = false;
  /** @type {"overview" | "transcript"} Where there is room for only one. */
  pane;
  shownMembers = new Shown();
  shownSteps = new Shown();
  shownFiles = new Shown();
  shownFailures = new Shown();
  /** @type {Failure | null} Why there are no events. */
  obstacle = null;
  /** @type {Failure | null} Why the run stopped being driven, or could not be resumed. */
  setback = null;
  live = false;
  /** Whether the runtime behind this console has the mob open. Null until that is known. */
  isDrivenHere = /** @type {boolean | null} */ (null);
  /** Set when the run or a member cannot go on, because its key has been forgotten. */
  wantsKey = false;
  /** @type {string | null} Who took the prompt, in a run without a flow. */
  lead = null;
  costs = new CostTally();
  /** @type {Tokens} */
  #counted = { input_tokens: 0, output_tokens: 0 };
  /** @type {Map<string, Conversation>} */
  #conversations = new Map();
  /** @type {Map<string, number>} The cursor of each member's spawn, which finds its history once it has left. */
  #spawns = new Map();
  #app;
  #cursor = 0;
  #retriesSeen = 0;
  /** @type {Map<string, string>} The names of the members that take a map's items. */
  #mapNames = new Map();
  /** @type {Promise<string> | null} */
  #stream = null;
  #following = false;
  #clock = 0;
  #closed = false;
  #reportIsStale = false;
  #stale = false;
  #refreshing = false;
  #hasReadAsks = false;

  /**
   * @param {import("./app.js").App} app
   * @param {RunReport} run
   */
  constructor(app, run) {
    this.#app = app;
    this.run = run;
    this.steps = new Steps(app.packOf(run)?.flows[String(run.flow_id)] ?? null);
    this.pane = run.flow_id === null && this.isRun ? "transcript" : "overview";
  }

  get isRun() {
    return this.run.run_id !== SERVED_MOB;
  }

  get state() {
    if (this.run.ended_at) return this.run.status;
    if (!this.#hasReadAsks) return stateInList(this.run);
    if (this.approvals.length) return "waiting";
    return this.questions.length ? "asking" : this.run.status;
  }

  /** A grant may lack them, and then the roster and the report are read again and again. */
  get hasEvents() {
    return this.#app.may("stream/open");
  }

  /** Whether the grant shows steps and messages, by events or by reports. */
  get seesWork() {
    return this.hasEvents || this.#app.may("run/get");
  }

  /** Whether what events have counted is ahead of the report. */
  get isCounting() {
    return this.live && this.hasEvents && !this.run.ended_at;
  }

  /** Set if somebody waits for a person, and the grant does not show who. */
  get hidesWait() {
    return Boolean(this.run.awaits) && !this.#app.may("approval/list");
  }

  /** Whether members can be written to or changed from here, with this method. @param {string} method */
  can(method) {
    return this.live && Boolean(this.run.ended_at || this.isDrivenHere) && this.#app.may(method);
  }

  /** The step that fails if this member's turn does. @param {string} identity */
  stepOf(identity) {
    if (this.run.ended_at) return undefined;
    const isOwed = (/** @type {import("./steps.js").Step} */ step) => step.state === "running" && step.targets.get(identity) === false;
    return [...this.steps.steps].find(([, step]) => isOwed(step))?.[0];
  }

  /** The state of a member or step that waits for a person, if it does. @param {string} identity */
  waitOf(identity) {
    if (this.approvals.some((asked) => asked.identity === identity)) return "waiting";
    return this.questions.some((asked) => asked.identity === identity) ? "asking" : null;
  }

  get retrying() {
    return this.obstacle !== null && isPassing(this.obstacle);
  }

  get tokens() {
    return this.isCounting ? this.#counted : this.run.accounting.usage_total;
  }

  /** @type {MobCall} Read from this run's mob. */
  #look = (method, params) =>
    this.#app.client.rpc(method, /** @type {any} */ ({ mob_id: this.run.mob_id, ...params }));

  /** @type {MobCall} Change this run's mob, which opens it. */
  act = (method, params) => this.drive(method, { mob_id: this.run.mob_id, ...params });

  /** @type {(method: string, params: object) => Promise<any>} Make a call that may open the mob. */
  async drive(method, params) {
    const { setback } = this;
    this.setback = null;
    this.follow(null);
    try {
      if (this.hasEvents) await this.#openStream(); // first, since it is how a wrong key or a stopped server is heard of
      return await this.#app.openMob(this.run, method, params);
    } catch (error) {
      // What stopped the run still stands, and so must the form that mends it.
      if (isInterrupted(this.run)) this.setback ??= setback;
      throw error;
    }
  }

  async resume() {
    try {
      await this.drive("run/resume", { run_id: this.run.run_id });
    } catch (error) {
      this.setback = /** @type {Failure} */ (error);
    }
    await this.readReport();
  }

  /** @param {Record<string, number | null>} limits */
  async retry(limits) {
    await this.drive("run/retry", { run_id: this.run.run_id, limits });
    await this.readReport();
  }

  /** @param {string} identity */
  conversation(identity) {
    let conversation = this.#conversations.get(identity);
    if (!conversation) {
      conversation = new Conversation(this.#app.drafts.ofMember(this.run.run_id, identity), this.#app.may("mob/history"));
      this.#conversations.set(identity, conversation);
    }
    return conversation;
  }

  /** A flow's own member goes by its role. @param {string} identity */
  nameOf(identity) {
    if (!identity.startsWith(FLOW_PREFIX)) return identity;
    return this.#mapNames.get(identity) ?? this.members.get(identity)?.profile ?? identity;
  }

  /**
   * False, with the form for the key shown, if the member could not answer without one.
   * @type {(identity: string, content: string) => Promise<boolean>}
   */
  async send(identity, content) {
    this.wantsKey = Boolean(await this.#app.models?.lacksKey(this.run));
    if (this.wantsKey) this.#app.screen.focus(".key");
    else await this.act("mob/send", { identity, content, origin: "internal" });
    return !this.wantsKey;
  }

  /** It behaves as its profile says, so it may take a turn at once. @type {(identity: string, profile: string, text: string) => Promise<void>} */
  async spawn(identity, profile, text) {
    this.wantsKey = Boolean(await this.#app.models?.lacksKey(this.run));
    if (this.wantsKey) throw failure("missing_key", "close this and enter the run’s key first");
    await this.act("mob/spawn", { spec: { identity, profile, initial_message: text || null } });
    this.pick(identity);
  }

  /** @param {string} identity */
  pick(identity) {
    this.selected = identity;
    this.picked = true;
    this.pane = "transcript";
    this.#refresh();
  }

  close() {
    this.#closed = true;
    this.#closeStream();
  }

  #openStream() {
    return (this.#stream ??= this.#look("stream/open").then(({ stream_id }) => stream_id));
  }

  #closeStream() {
    this.#stream
      ?.then((stream_id) => this.#app.client.rpc("stream/close", { stream_id }))
      .catch(() => {});
    this.#stream = null;
    this.live = false;
  }

  /**
   * Read events until closed, or until an obstacle that only the visitor can remove.
   * @param {string | null} stream One that was opened with the run.
   */
  async follow(stream) {
    if (this.#following) return;
    this.#following = true;
    if (stream) this.#stream = Promise.resolve(stream);
    this.obstacle = null;
    this.#tick();
    while (!this.#closed) {
      try {
        await (this.hasEvents ? this.#read(await this.#openStream()) : this.#poll());
      } catch (error) {
        const cause = /** @type {Failure} */ (error);
        // A stream that was flowing ends with the error that closed its mob.
        if (this.live && !isPassing(cause)) this.setback = cause;
        else this.obstacle = cause;
      }
      this.#closeStream();
      this.#app.screen.redraw();
      if (!this.#closed) await this.readReport().catch(() => {});
      if (this.obstacle && !this.retrying) break;
      await sleep(this.obstacle ? POLL_MS : REFRESH_MS);
    }
    this.#following = false;
  }

  async #poll() {
    while (!this.#closed && !this.hasEvents) {
      for (const conversation of this.#conversations.values()) conversation.loseTrack();
      await this.readReport();
      await this.#readRoster();
      this.live = true;
      this.obstacle = null;
      this.#app.screen.redraw();
      await sleep(POLL_MS);
    }
  }

  /** The time shown goes on while nothing happens. */
  #tick() {
    clearTimeout(this.#clock);
    this.#app.screen.redraw();
    if (!this.#closed && !this.run.ended_at) this.#clock = setTimeout(() => this.#tick(), 1000);
  }

  /** @param {string} stream_id */
  async #read(stream_id) {
    for (const conversation of this.#conversations.values()) conversation.loseTrack();
    for (let more = true; more && !this.#closed;) {
      const { events } = await this.#look("mob/events", { after: this.#cursor, limit: PAGE });
      this.#take(events);
      more = events.length === PAGE;
    }
    this.live = true;
    this.obstacle = null;
    this.#refresh();
    while (!this.#closed) {
      const { events, ended } = await this.#app.client.rpc("stream/next", { stream_id });
      this.#take(events);
      if (ended) return;
      // Each reading takes the runtime from a map's work, and no frame would show it sooner.
      const isInMap = events.some(({ kind }) => kind.type === "item_completed" && kind.done < kind.count);
      if (isInMap && events.length < PAGE) await sleep(REDRAW_MS);
    }
  }

  async readReport() {
    if (!this.isRun) return;
    const report = await this.#app.report(this.run.run_id);
    const before = this.run.status;
    this.run = report;
    this.#tick();
    if (report.status === before) return;
    this.#refresh();
    this.#app.announcement = `Run ${this.#app.wordsFor(this.state).toLowerCase()}`;
    await this.#app.refreshRuns();
  }

  /** @param {MobEvent[]} events */
  #take(events) {
    for (const { cursor, kind } of events) {
      if (cursor === null) {
        if ("identity" in kind) this.conversation(kind.identity).hear(kind);
        continue;
      }
      // The stream may repeat what was read in pages, and only it has the deltas in between.
      if (cursor > this.#cursor) this.#fold(kind, cursor);
      if (kind.type === "work_finished") this.conversation(kind.agent_identity).endTurn();
      this.#cursor = Math.max(cursor, this.#cursor);
      if (this.live) this.#refresh();
    }
    if (this.#reportIsStale) this.readReport().catch(() => {});
    this.#reportIsStale = false;
    if (events.length) this.#app.screen.redraw(true);
  }

  /** @type {(event: MobEvent["kind"], cursor: number) => void} */
  #fold(event, cursor) {
    const { type } = event;
    if ("run_id" in event && event.run_id === this.run.run_id) {
      this.steps.fold(event);
      if (type === "flow_started" && event.lead) this.selected = this.lead = event.lead;
      if (!this.picked) this.selected = this.steps.worker(this.selected);
      if (type === "flow_retried") this.#retriesSeen++;
      this.#reportIsStale ||= this.#outdatesReport(type);
    } else if (type === "usage_recorded" || type === "usage_forwarded") {
      if (event.budget !== this.run.run_id) return;
      const usage = type === "usage_forwarded" ? event.usage : event;
      this.#counted.input_tokens += usage.input_tokens ?? 0;
      this.#counted.output_tokens += usage.output_tokens ?? 0;
      this.costs.add(type === "usage_forwarded" ? event.spender : event.agent_identity, usage.cost_usd);
    } else if (type === "member_spawned" || type === "member_retired") {
      const state = type === "member_spawned" ? "active" : "retired";
      const idle = {
        wired_to: [],
        busy: false,
        queued: 0,
        tokens_used: 0,
        error: null,
        host: null,
      };
      const { agent_identity: identity, role: profile, generation } = event;
      this.members.set(identity, { identity, profile, state, generation, ...idle });
      if (type === "member_spawned" && event.serves_map)
        this.#mapNames.set(identity, identity.slice(`${FLOW_PREFIX}${profile}_`.length));
      if (type === "member_spawned") {
        this.#spawns.set(identity, cursor);
        this.#conversations.delete(identity); // of an earlier member with that name
      }
    } else if (type.startsWith("work_") && "agent_identity" in event) {
      this.conversation(event.agent_identity).fold(event);
    }
    if (type === "approval_requested" && this.live) {
      this.#app.announcement = `${this.nameOf(event.agent_identity)} needs approval to run ${event.tool}`;
    } else if (type === "question_asked" && this.live) {
      this.#app.announcement = `${this.nameOf(event.agent_identity)} has a question`;
    }
  }

  /** @param {string} type Of an event of this run. */
  #outdatesReport(type) {
    if (this.#retriesSeen < this.run.retries) return false;
    if (RUN_ENDS.includes(type)) return !this.run.ended_at || this.#retriesSeen > this.run.retries;
    if (type === "flow_retried") return this.#retriesSeen > this.run.retries;
    return type === "flow_resumed" && isInterrupted(this.run);
  }

  /** Read what events only hint at, without flooding the runtime. */
  async #refresh() {
    this.#stale = true;
    if (this.#refreshing) return;
    this.#refreshing = true;
    await null; // until the rest of this batch is folded
    while (this.#stale && this.live) {
      this.#stale = false;
      const began = performance.now();
      // The stream meets the same trouble, and reports it.
      await this.#readRoster().catch(() => {});
      this.#app.screen.redraw();
      await sleep(Math.max(REFRESH_MS, (performance.now() - began) * REFRESH_REST));
    }
    this.#refreshing = false;
  }

  async #readRoster() {
    const cursor = this.#cursor;
    const seesAsks = this.#app.may("approval/list");
    const [{ members }, { approvals }, { questions }, { mobs }] = await Promise.all([
      this.#look("mob/members"),
      seesAsks ? this.#look("approval/list") : { approvals: [] },
      seesAsks ? this.#look("question/list") : { questions: [] },
      this.#app.client.rpc("mob/list"),
    ]);
    this.approvals = approvals;
    this.questions = questions;
    this.#hasReadAsks = seesAsks;
    this.isDrivenHere = mobs.some(({ mob_id }) => mob_id === this.run.mob_id);
    this.#takeMembers(members, { isLatest: cursor === this.#cursor });
    const member = this.members.get(this.selected ?? "");
    if (member) await this.#readHistory(member);
  }

  /** @type {(members: Member[], reading: {isLatest: boolean}) => void} */
  #takeMembers(members, { isLatest }) {
    const present = new Set(members.map((member) => member.identity));
    for (const [identity, known] of this.members) {
      if (isLatest && !present.has(identity)) this.members.set(identity, { ...known, state: "retired", busy: false });
    }
    for (const member of members) this.members.set(member.identity, member);
    if (!this.hasEvents && this.isRun && this.run.flow_id === null) {
      const role = this.#app.packOf(this.run)?.orchestrator;
      this.lead ??= (members.find((member) => member.profile === role) ?? members[0])?.identity ?? null;
    }
    this.selected ??= this.lead ?? (members.find((member) => member.busy) ?? members[0])?.identity ?? null;
  }

  /** @param {Member} member */
  async #readHistory(member) {
    const { identity } = member;
    const spawned = member.state === "retired" ? this.#spawns.get(identity) : null;
    if (spawned === undefined) return;
    await this.conversation(identity).catchUp(member, (start) =>
      this.#look("mob/history", { identity, start, limit: PAGE, spawned }),
    );
  }
}
