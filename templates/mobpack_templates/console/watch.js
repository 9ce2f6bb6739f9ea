// One run as the console sees it: a fold over its mob's events, and the roster as last read.

import { Conversation } from "./conversation.js";
import { PAGE, POLL_MS, REFRESH_MS } from "./limits.js";
import { Steps } from "./steps.js";
import { SERVED_MOB, STATES, Shown, isInterrupted, sleep, stateOf } from "./ui.js";

const RUN_ENDS = ["flow_completed", "flow_failed", "flow_canceled"];
// After these the stream is opened again, from the last cursor.
const PASSING = ["disconnected", "stream_not_found", "mob_busy"];

export class Watch {
  steps = new Steps();
  /** @type {Map<string, Member>} With those that have retired. */
  members = new Map();
  /** @type {Approval[]} */
  approvals = [];
  /** @type {string | null} The member whose transcript is shown. */
  selected = null;
  /** Until the visitor picks a member, the transcript goes where the work is. */
  picked = false;
  /** @type {"overview" | "transcript"} Where there is room for only one. */
  pane;
  shownMembers = new Shown();
  shownSteps = new Shown();
  /** @type {Failure | null} Why there are no events. */
  obstacle = null;
  live = false;
  /** Set when the visitor wrote to a member whose key has been forgotten. */
  wantsKey = false;
  /** @type {string | null} Who took the prompt, in a run without a flow. */
  lead = null;
  /** @type {Tokens} */
  #counted = { input_tokens: 0, output_tokens: 0 };
  /** @type {Map<string, Conversation>} */
  #conversations = new Map();
  #app;
  #cursor = 0;
  /** @type {string | null} */
  #stream = null;
  #clock = 0;
  #closed = false;
  #stale = false;
  #refreshing = false;

  /**
   * @param {import("./app.js").App} app
   * @param {RunReport} run
   */
  constructor(app, run) {
    this.#app = app;
    this.run = run;
    this.pane = run.flow_id === null && this.isRun ? "transcript" : "overview";
  }

  get isRun() {
    return this.run.run_id !== SERVED_MOB;
  }

  get state() {
    return this.approvals.length && !this.run.ended_at ? "waiting" : stateOf(this.run);
  }

  get retrying() {
    return PASSING.includes(String(this.obstacle?.code));
  }

  get tokens() {
    return this.live && !this.run.ended_at ? this.#counted : this.run.accounting.usage_total;
  }

  /** @type {MobCall} Call a method on this run's mob. */
  rpc = (method, params) =>
    this.#app.client.rpc(method, /** @type {any} */ ({ mob_id: this.run.mob_id, ...params }));

  /** @param {string} identity */
  conversation(identity) {
    let conversation = this.#conversations.get(identity);
    if (!conversation) this.#conversations.set(identity, (conversation = new Conversation()));
    return conversation;
  }

  /** A flow's own member goes by its role. @param {string} identity */
  nameOf(identity) {
    return identity.startsWith("__flow_")
      ? (this.members.get(identity)?.profile ?? identity)
      : identity;
  }

  /**
   * False, with the form for the key shown, if the member could not answer without one.
   * @type {(identity: string, content: string) => Promise<boolean>}
   */
  async send(identity, content) {
    this.wantsKey = Boolean(await this.#app.models?.lacksKey(this.run));
    if (this.wantsKey) this.#app.screen.focus(".key");
    else await this.rpc("mob/send", { identity, content, origin: "internal" });
    return !this.wantsKey;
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

  #closeStream() {
    if (this.#stream)
      this.#app.client.rpc("stream/close", { stream_id: this.#stream }).catch(() => {});
    this.#stream = null;
    this.live = false;
  }

  /**
   * Read events until closed, or until an obstacle that only the visitor can remove.
   * @param {string | null} stream One that was opened with the run.
   */
  async follow(stream) {
    this.#stream = stream;
    this.obstacle = null;
    this.#tick();
    while (!this.#closed) {
      try {
        this.#stream ??= await this.#openStream();
        await this.#read(String(this.#stream));
      } catch (error) {
        this.obstacle = /** @type {Failure} */ (error);
      }
      this.#closeStream();
      this.#app.screen.redraw();
      const givesUp = !this.retrying;
      if (!givesUp) await sleep(POLL_MS);
      if (!this.#closed) await this.readReport().catch(() => {});
      if (givesUp) return;
    }
  }

  /** The time shown goes on while nothing happens. */
  #tick() {
    clearTimeout(this.#clock);
    this.#app.screen.redraw();
    if (!this.#closed && !this.run.ended_at) this.#clock = setTimeout(() => this.#tick(), 1000);
  }

  async #openStream() {
    const resumed = isInterrupted(this.run) && (await this.#app.resumeRun(this.run, true));
    if (resumed) return resumed;
    return (await this.#app.openMob(this.run, "stream/open", { mob_id: this.run.mob_id }))
      .stream_id;
  }

  /** @param {string} stream_id */
  async #read(stream_id) {
    if (isInterrupted(this.run)) await this.readReport();
    for (let more = true; more && !this.#closed;) {
      const { events } = await this.rpc("mob/events", { after: this.#cursor, limit: PAGE });
      this.#take(events);
      more = events.length === PAGE;
    }
    this.live = true;
    this.obstacle = null;
    this.#refresh();
    while (!this.#closed) {
      const { events, ended } = await this.#app.client.rpc("stream/next", { stream_id });
      this.#take(events);
      if (ended && !this.#closed) throw new Error("the team has stopped");
    }
  }

  async readReport() {
    if (!this.isRun) return;
    const before = this.run.status;
    this.run = await this.#app.report(this.run.run_id);
    this.#app.screen.redraw();
    if (this.run.status === before) return;
    this.#app.announcement = `Run ${STATES[this.state].toLowerCase()}`;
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
      if (cursor > this.#cursor) this.#fold(kind);
      if (kind.type === "work_finished") this.conversation(kind.agent_identity).endTurn();
      this.#cursor = Math.max(cursor, this.#cursor);
      if (this.live) this.#refresh();
    }
    if (events.length) this.#app.screen.redraw(true);
  }

  /** @param {MobEvent["kind"]} event */
  #fold(event) {
    const { type } = event;
    if ("run_id" in event && event.run_id === this.run.run_id) {
      this.steps.fold(event);
      if (type === "flow_started" && event.lead) this.selected = this.lead = event.lead;
      if (!this.picked) this.selected = this.steps.worker(this.selected);
      if (RUN_ENDS.includes(type) && !this.run.ended_at) this.readReport().catch(() => {});
    } else if (type === "usage_recorded" || type === "usage_forwarded") {
      if (event.budget !== this.run.run_id) return;
      const usage = type === "usage_forwarded" ? event.usage : event;
      this.#counted.input_tokens += usage.input_tokens ?? 0;
      this.#counted.output_tokens += usage.output_tokens ?? 0;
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
      if (state === "active" && generation > 0) this.#conversations.delete(identity);
    } else if (type.startsWith("work_") && "agent_identity" in event) {
      this.conversation(event.agent_identity).fold(event);
    } else if (type === "approval_requested" && this.live) {
      this.#app.announcement = `${this.nameOf(event.agent_identity)} needs approval to run ${event.tool}`;
    }
  }

  /** Read what events only hint at, without flooding the runtime. */
  async #refresh() {
    this.#stale = true;
    if (this.#refreshing) return;
    this.#refreshing = true;
    await null; // until the rest of this batch is folded
    while (this.#stale && this.live) {
      this.#stale = false;
      // The stream meets the same trouble, and reports it.
      await this.#readRoster().catch(() => {});
      this.#app.screen.redraw();
      await sleep(REFRESH_MS);
    }
    this.#refreshing = false;
  }

  async #readRoster() {
    const [{ members }, { approvals }] = await Promise.all([
      this.rpc("mob/members"),
      this.rpc("approval/list"),
    ]);
    this.approvals = approvals;
    for (const member of members) this.members.set(member.identity, member);
    this.selected ??= members[0]?.identity ?? null;
    const identity = this.selected;
    const member = identity === null ? null : this.members.get(identity);
    if (!member || member.state === "retired") return;
    await this.conversation(member.identity).catchUp(member, (start) =>
      this.rpc("mob/history", { identity, start, limit: PAGE }),
    );
  }
}
