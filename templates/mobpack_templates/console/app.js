// What the console knows and does, apart from how it looks.

import { Drafts } from "./drafts.js";
import { faultOf } from "./faults.js";
import { InputForm } from "./form.js";
import { POLL_MS, PULSE_MS, WATCHED_RUNS } from "./limits.js";
import { forgetSite, recall, remember } from "./storage.js";
import { Tabs } from "./tabs.js";
import { takingTurns } from "./turns.js";
import { SERVED_MOB, STATES, Shown, counted, failure, isInterrupted, needsPerson, stateInList, titleOf } from "./ui.js";

/** @typedef {import("./watch.js").Watch} Watch */

/**
 * @typedef {object} Screen
 * @property {(soon?: boolean) => void} redraw With `soon`, a few frames may pass.
 * @property {(selector: string, onlyIfLost?: boolean) => void} focus After the next frame.
 *
 * @typedef {object} Setup
 * @property {Pack} pack Until `connect`, this may be the page's outline of it, which nothing has checked.
 * @property {Screen} screen
 * @property {import("./place.js").Place} place
 * @property {import("./models.js").Models | null} models Null if the visitor has no say in them.
 * @property {boolean} isInPage Whether the runtime is, and not behind a gateway.
 */

const KEY_NOT_KEPT = failure("missing_key", "enter the run’s key first");
const NOT_HERE = failure("run_not_found", "that run is not here: it was deleted, or made somewhere else");
const NEVER = Number.MAX_SAFE_INTEGER;
const FIELDS = { key: ".key", address: "[type=url]", model: ".model-name" };

export class App {
  /** @type {Mob | null} Null behind a gateway, and until the runtime has started. */
  mob = null;
  /** @type {Progress | undefined} How far the runtime is from that. */
  progress;
  /** @type {Run[]} */
  runs = [];
  hasListed = false;
  /** The words that a listed run must have. */
  query = "";
  /** The parts that are one click away, and whether each is shown. */
  unfolded = { model: false, about: false, details: false, ...recall("localStorage", "unfolded") };
  shownRuns = new Shown();
  /** @type {Map<string, Watch>} The most recently opened last. */
  watches = new Map();
  /** @type {Watch | null} The run on the screen, or null for the form. */
  watch = null;
  /** @type {Failure | null} Why the last thing that the visitor tried did not work. */
  error = null;
  /** @type {{title: string, body: () => unknown} | null} */
  dialog = null;
  /** For screen readers. */
  announcement = "";
  /** @type {Set<string>} The names of actions under way. */
  busy = new Set();
  /** @type {{graph?: typeof import("./graph.js"), run?: typeof import("./run.js")}} */
  views = {};
  /** @type {Failure | null} Why the server's news cannot be had. */
  outage = null;
  /** @type {"waiting" | "asking" | null} Set while a member of the served mob needs a person. */
  servedMobState = null;
  closed = false;
  /** @type {Client | null} */
  #client = null;
  /** @type {Caller | null} Null where the runtime is the visitor's own. */
  #caller = null;
  /** @type {PromiseWithResolvers<void>} */
  #connected = Promise.withResolvers();
  /** @type {Map<string | null, Pack>} By digest, those of runs that another pack made. */
  #otherPacks = new Map();
  /** @type {Tabs | null} */
  #tabs = null;
  #place;
  #poll = 0;
  #pulse = 0;
  /** Counts changes of screen, so that a slow one does not replace a later one. */
  #choice = 0;
  /** The runs that this tab set going. If one stops, the cause is here, so it is left to the visitor. */
  #resumed = new Set();
  // A run's state is found by trying its lock, so of two readings at once one would say "running".
  #inTurn = takingTurns();

  /** @param {Setup} setup */
  constructor({ pack, screen, place, models, isInPage }) {
    this.pack = pack;
    this.screen = screen;
    this.models = models;
    this.#place = place;
    this.drafts = new Drafts(isInPage);
    this.form = new InputForm(pack, this.drafts.forms.get(pack.name));
    this.#foldModel();
    /** Whether the run that was on the screen is still to be opened. */
    this.isRestoring = place.runId !== null;
  }

  get isReady() {
    return this.#client !== null;
  }

  get client() {
    if (!this.#client) throw failure("not_ready", "the page is not ready yet");
    return this.#client;
  }

  /**
   * Take the runtime, go back to the run that was on the screen, and carry on with those that were interrupted.
   * @param {{client: Client, pack: Pack, mob: Mob | null, caller: Caller | null}} runtime
   */
  connect({ client, pack, mob, caller }) {
    this.#client = client;
    this.#caller = caller;
    this.mob = mob;
    this.pack = pack;
    this.form.fit(pack);
    if (mob) {
      this.models?.use(mob);
      this.#tabs = new Tabs(this);
    }
    this.#connected.resolve();
    this.#loadUnfolded();
    return this.#restore()
      .catch((error) => (this.error = error))
      .finally(() => this.screen.redraw());
  }

  async #restore() {
    /** @type {Run[]} */
    let interrupted = [];
    try {
      await this.refreshRuns();
      interrupted = this.#toCarryOn();
      if (this.isRestoring) await this.#goToPlace();
    } finally {
      this.isRestoring = false;
      this.screen.redraw();
      await this.#carryOn(interrupted);
    }
  }

  /** The visitor has gone back or forward, or changed the address. */
  followPlace() {
    const runId = this.#place.runId;
    this.#choice++;
    if (!this.hasListed) this.isRestoring = runId !== null;
    else if (runId !== (this.watch?.run.run_id ?? null)) this.attempt(`go ${runId}`, () => this.#goToPlace());
    this.screen.redraw();
  }

  async #goToPlace() {
    const runId = this.#place.runId;
    if (runId === null) return this.#show(null);
    if (runId === SERVED_MOB && this.pack.served) return this.openServedMob();
    const find = () => this.runs.find((run) => run.run_id === runId);
    if (!find()) await this.refreshRuns();
    const run = find();
    if (run && run.status !== "damaged") return this.#open(run);
    this.#leaveRun();
    if (!run) throw NOT_HERE;
  }

  /** For a run that Back should not return to. */
  #leaveRun() {
    this.#place.go(null, { replace: true });
    this.#show(null);
  }

  /** @param {string} method */
  may(method) {
    return this.#caller?.methods.includes(method) ?? true;
  }

  /** Who started a run, if that was another holder of a grant. @param {Run} run */
  starterOf({ started_by }) {
    return started_by === this.#caller?.principal ? null : started_by;
  }

  get isOwner() {
    return !this.#caller?.scopes;
  }

  /** What a server says of itself after a restart. What was typed stays. @type {(pack: Pack, caller: Caller) => Promise<void>} */
  async takeFacts(pack, caller) {
    const before = this.pack;
    this.#caller = caller;
    this.pack = pack;
    if (pack.digest !== before.digest) {
      this.#otherPacks.set(before.digest, before);
      this.form.fit(pack);
      this.announcement = `The server has ${pack.name} ${pack.version}`;
    }
    if (this.watch?.isRun === false && (pack.digest !== before.digest || pack.served?.mob_id !== before.served?.mob_id)) {
      this.watch.close();
      this.watches.delete(SERVED_MOB);
      await this.openServedMob();
    }
  }

  /** @param {Run} run */
  stateOf(run) {
    const watch = this.watches.get(run.run_id);
    if (watch?.live) return watch.state;
    const isElsewhere = run.status === "running" && !this.#drives(run);
    return (isElsewhere && this.#tabs?.states.get(run.run_id)) || stateInList(run);
  }

  /** A run's state, as this visitor should read it. @param {string} state */
  wordsFor(state) {
    return state === "waiting" && !this.may("approval/decide") ? "Waits for the operator" : STATES[state];
  }

  /** Of the runs that this tab drives. @returns {[runId: string, state: string][]} */
  get drivenStates() {
    const driven = this.runs.filter((run) => run.status === "running" && this.#drives(run));
    return driven.map((run) => [run.run_id, this.stateOf(run)]);
  }

  /** @param {Run} run */
  #drives({ run_id }) {
    return this.watches.get(run_id)?.isDrivenHere ?? this.#resumed.has(run_id);
  }

  /** Those that cannot go on without the visitor. */
  get waitingRuns() {
    const isStuck = (/** @type {Run} */ run) => Boolean(this.mob) && this.stateOf(run) === "interrupted";
    return this.runs.filter((run) => needsPerson(this.stateOf(run)) || isStuck(run));
  }

  get foundRuns() {
    const words = this.query.toLocaleLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return this.runs;
    return this.runs.filter((run) => {
      const text = `${titleOf(run)} ${this.wordsFor(this.stateOf(run))}`.toLocaleLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  /** What the tab's title says before the page's own. */
  get headline() {
    const waits = this.waitingRuns.map((run) => this.stateOf(run));
    // A run that was started on the served mob has been counted.
    const isCounted = this.waitingRuns.some((run) => run.mob_id === this.pack.served?.mob_id);
    if (this.servedMobState && !isCounted) waits.push(this.servedMobState);
    if (waits.length) return `(${waits.length}) ${this.wordsFor(waits[0])}`;
    return this.watch ? titleOf(this.watch.run) : "";
  }

  /** Undefined if its pack cannot be read. @param {Run} run */
  packOf(run) {
    return run.digest === this.pack.digest ? this.pack : this.#otherPacks.get(run.digest);
  }

  /** The one that replaces the pack's own in `run`, or else in a new run. @param {Run | null} run */
  modelInUse(run) {
    return (run ? run.model : this.models?.model) ?? null;
  }

  /** @param {"model" | "about" | "details"} part */
  toggle(part) {
    const isShown = (this.unfolded[part] = !this.unfolded[part]);
    const { about, details } = this.unfolded;
    if (part !== "model") remember("localStorage", "unfolded", { about, details });
    if (part === "details" && !isShown && this.watch?.lead) this.watch.pick(this.watch.lead);
    this.#loadUnfolded();
  }

  /** Its fields stay open only for a visitor who likes details. */
  #foldModel() {
    this.unfolded.model = this.unfolded.details;
  }

  #loadUnfolded() {
    if (!this.unfolded.about || this.views.graph) return;
    import("./graph.js")
      .then((graph) => (this.views.graph = graph))
      .catch((error) => (this.error = error))
      .finally(() => this.screen.redraw());
  }

  /** @param {string} text */
  copy(text) {
    return this.attempt("copy", async () => {
      await navigator.clipboard.writeText(text);
      this.announcement = "Copied";
    });
  }

  keepDrafts() {
    this.drafts.forms.set(this.pack.name, this.form.draft);
    this.drafts.save();
  }

  /** In a page nothing else would. A server looks after its own runs. */
  #toCarryOn() {
    if (!this.mob) return [];
    return this.runs.filter((run) => isInterrupted(run) && !this.#resumed.has(run.run_id));
  }

  /** @param {Run[]} runs */
  async #carryOn(runs) {
    for (const run of runs) {
      const { run_id } = run;
      this.#resumed.add(run_id);
      // One that is not on the screen says what is wrong when the visitor resumes it.
      const resuming = this.watches.get(run_id)?.resume() ?? this.openMob(run, "run/resume", { run_id });
      await resuming.catch(() => {});
    }
    if (runs.length) await this.refreshRuns();
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.keepDrafts();
    this.#tabs?.close();
    clearTimeout(this.#poll);
    clearInterval(this.#pulse);
    for (const watch of this.watches.values()) watch.close();
  }

  /**
   * Do something for the visitor, once at a time, and show what goes wrong.
   * @param {string} name
   * @param {() => Promise<unknown>} action
   */
  async attempt(name, action) {
    if (this.busy.has(name)) return;
    this.busy.add(name);
    this.error = null;
    this.screen.redraw();
    try {
      await action();
    } catch (error) {
      this.error = /** @type {Failure} */ (error);
      if (this.error.code === "missing_key") this.screen.focus(".key");
    } finally {
      this.busy.delete(name);
      this.screen.redraw();
    }
  }

  /** @param {App["dialog"]} dialog */
  showDialog(dialog) {
    this.dialog = dialog;
    this.error = null;
  }

  /** @type {(run_id: string) => Promise<RunReport>} */
  async report(run_id) {
    if (this.may("run/get")) return this.#inTurn(() => this.client.rpc("run/get", { run_id }));
    const { runs } = await this.client.rpc("run/list");
    const run = runs.find((each) => each.run_id === run_id);
    if (!run) throw NOT_HERE;
    return (await import("./run.js")).bareReport(run);
  }

  async refreshRuns() {
    try {
      this.runs = (await this.#inTurn(() => this.client.rpc("run/list"))).runs;
      this.hasListed = true;
      if (this.runs.some(this.#runsUnseen)) this.#tabs?.tell({ type: "states_wanted" });
      await this.#fitToList();
      this.screen.redraw();
    } finally {
      clearTimeout(this.#poll);
      if (this.mob && !this.closed && this.runs.some(this.#runsUnseen)) {
        this.#poll = setTimeout(() => this.catchUp().catch(() => {}), POLL_MS);
      }
    }
  }

  /** The run on the screen may have been renamed or deleted elsewhere, or have just failed. */
  async #fitToList() {
    const { watch } = this;
    if (!watch?.isRun) return;
    const listed = this.runs.find((run) => run.run_id === watch.run.run_id);
    if (!listed) return this.#leaveRun();
    if (listed.title !== watch.run.title) watch.run = { ...watch.run, title: listed.title };
    if (listed.status === "failed") await this.models?.readAddresses(listed);
  }

  async #listAfterChange() {
    this.#tabs?.tell({ type: "runs_changed" });
    await this.refreshRuns();
  }

  /** With what has been done elsewhere since the last look. A closed tab's runs are carried on here. */
  async catchUp() {
    const wereElsewhere = new Set(this.runs.filter(this.#runsUnseen).map((run) => run.run_id));
    await this.refreshRuns();
    for (const { run_id, status, awaits } of this.runs) {
      const watch = this.watches.get(run_id);
      if (watch && (watch.run.status !== status || watch.run.awaits !== awaits)) await watch.readReport();
    }
    await this.#carryOn(this.#toCarryOn().filter((run) => wereElsewhere.has(run.run_id)));
  }

  /** No event would say that its driver has gone. @param {Run} run */
  #runsUnseen = (run) => run.status === "running" && !this.watches.get(run.run_id)?.isDrivenHere;

  start() {
    return this.attempt("start", async () => {
      this.form.blame(null);
      try {
        await this.#start();
      } catch (error) {
        const field = this.form.blame(/** @type {Failure} */ (error));
        if (field) return this.screen.focus(`#${field.id}`);
        this.#showModelField(faultOf(/** @type {Failure} */ (error)));
        throw error;
      }
    });
  }

  /** @param {import("./faults.js").Fault | null} fault */
  #showModelField(fault) {
    if (!fault) return;
    this.unfolded.model = true;
    this.screen.focus(FIELDS[fault.setting]);
  }

  /** What the recorded run was given, if the visitor chose it. A recording holds no files. */
  get replay() {
    const replay = this.models?.mode === "replay" ? this.models.mob.site.replay : null;
    if (!replay) return null;
    const files = this.form.files();
    const params = Object.entries(replay.params ?? {}).filter(([name]) => !Object.hasOwn(files, name));
    return { flow: replay.flow, prompt: replay.prompt, params: Object.fromEntries(params) };
  }

  async #start() {
    if (!this.replay) this.form.params(); // so that a fault is named before the wait
    const [views] = await Promise.all([import("./run.js"), this.#connected.promise]);
    this.views.run = views;
    const request = this.replay ?? { flow: this.form.flow, params: this.form.params() };
    const options = { files: this.form.files() };
    this.models?.confirm(null);
    const started = await this.openMob(null, "run/start", { ...request, subscribe: true }, options);
    this.#resumed.add(started.run_id);
    const watch = new views.Watch(this, await this.report(started.run_id));
    this.form = new InputForm(this.pack, { flow: this.form.flow, texts: {} });
    this.#foldModel();
    this.#show(watch);
    watch.follow(started.stream_id);
    await this.#listAfterChange();
  }

  /**
   * Call a method that may open a mob, which sets its unfinished run going.
   * @type {(run: Run | null, method: string, params: object, options?: object) => Promise<any>}
   */
  async openMob(run, method, params, options) {
    if (run && !run.ended_at && (await this.models?.lacksKey(run))) {
      // Not even if another tab drives it: that tab may have closed just now.
      throw isInterrupted(run) ? KEY_NOT_KEPT : failure("mob_busy", "it is open elsewhere");
    }
    const call = () => this.client.rpc(method, params, options);
    return this.models ? this.models.using(run, call) : call();
  }

  /** @param {Run} run */
  open(run) {
    return this.attempt(`open ${run.run_id}`, () => this.#open(run));
  }

  /** @param {Run} run */
  async #open(run) {
    const known = this.watches.get(run.run_id);
    if (known) return this.#show(known);
    if (run.status === "damaged") return (await import("./run.js")).showDamage(this, run);
    const choice = ++this.#choice;
    const [views, report] = await Promise.all([import("./run.js"), this.report(run.run_id)]);
    if (!this.packOf(run)) await this.#readPackOf(run);
    if (run.status === "failed") await this.models?.readAddresses(run);
    const lacksKey = isInterrupted(report) && (await this.models?.lacksKey(report));
    if (choice !== this.#choice) return;
    this.views.run = views;
    const watch = new views.Watch(this, report);
    if (lacksKey) watch.setback = KEY_NOT_KEPT;
    this.#show(watch);
    watch.follow(null);
    if (this.mob && report.ended_at) await this.carryOnMessages(watch);
  }

  /** @param {Run} run */
  async #readPackOf({ mob_id, digest }) {
    // A run whose pack is gone, or no longer trusted, is still shown from its events.
    const pack = await this.client.rpc("mob/info", { mob_id }).catch(() => null);
    if (pack?.digest === digest) this.#otherPacks.set(digest, pack);
  }

  /** Those that were sent after a run's end, and were unanswered when the page closed. @param {Watch} watch */
  async carryOnMessages(watch) {
    const { mob_id } = watch.run;
    const { members } = await this.client.rpc("mob/members", { mob_id });
    const unfinished = members.find((member) => member.busy || member.queued);
    if (!unfinished) return;
    watch.wantsKey = Boolean(await this.models?.lacksKey(watch.run));
    // A wait opens a mob that nothing drives.
    if (!watch.wantsKey) await watch.act("member/wait_turn", { identity: unfinished.identity, after_turns: NEVER, timeout: 0 });
  }

  openServedMob() {
    return this.attempt(SERVED_MOB, async () => {
      const { served } = this.pack;
      if (!served) return;
      const known = this.watches.get(SERVED_MOB);
      if (known) return this.#show(known);
      const choice = ++this.#choice;
      const views = (this.views.run = await import("./run.js"));
      if (choice !== this.#choice) return;
      const watch = new views.Watch(this, views.servedMobReport(this.pack, served.mob_id));
      this.#show(watch);
      watch.follow(null);
    });
  }

  /** @type {(run: Run, title: string) => Promise<void>} */
  async rename({ run_id }, title) {
    await this.client.rpc("run/rename", { run_id, title });
    this.announcement = "Run renamed";
    await this.#listAfterChange();
  }

  /**
   * Put what a run was given in the form.
   * @param {Run} run
   * @param {import("./faults.js").Fault | null} [fault] The model setting to mend first.
   */
  async edit(run, fault = null) {
    const { inputOf } = await import("./earlier-input.js");
    const input = await inputOf(this.client, run);
    this.form = new InputForm(this.pack, { flow: run.flow_id, texts: {} });
    this.form.fill(input);
    if (fault) this.models?.adopt(run);
    this.#show(null);
    this.#showModelField(fault);
  }

  /**
   * Go on with a run whose model could not be used. It keeps its address, so another takes a new run.
   * @param {Watch} watch
   */
  async tryAgain(watch) {
    const { run } = watch;
    if (this.models?.entriesFor(run).some((entry) => entry.hasMoved) && this.mayEdit(run)) {
      await this.edit(run, faultOf(run.error));
      return void (await this.start());
    }
    this.models?.confirm(run);
    await watch.retry({});
    this.screen.focus(".title");
  }

  /** @param {Run} run */
  mayEdit(run) {
    return run.name === this.pack.name && this.may("run/start") && this.may("run/input");
  }

  /** @param {Run} run */
  async remove({ run_id }) {
    await this.client.rpc("run/rm", { run_ids: [run_id] });
    this.announcement = "Run deleted";
    if (this.watch?.run.run_id === run_id) this.#leaveRun();
    this.drafts.forgetRun(run_id);
    await this.#listAfterChange();
  }

  async removeAll() {
    const { eraseSite, removeRuns } = await import("./erasing.js");
    let kept = 0;
    try {
      if (this.mob) await eraseSite(this.mob);
      else kept = await removeRuns(this.client, this.runs);
    } finally {
      await this.#listAfterChange();
    }
    this.#tabs?.tell({ type: "erased" });
    this.forgetVisitor();
    this.announcement = "Runs deleted";
    if (kept) throw new Error(`the server keeps ${counted(kept, "run")} whose members are still in use`);
  }

  /** What this tab holds of what was erased, which it would otherwise store again. */
  forgetVisitor() {
    this.drafts.forgetAll();
    this.form = new InputForm(this.pack);
    this.query = "";
    if (this.mob) forgetSite();
    if (this.mob && this.models) this.models = this.models.forgotten();
    this.screen.redraw();
  }

  newRun() {
    this.error = null;
    this.#show(null);
  }

  /** @param {Watch | null} watch */
  #show(watch) {
    this.#choice++;
    if (watch) this.watches.delete(watch.run.run_id);
    for (const [id, other] of this.watches) {
      if (other.run.status === "running" && this.watches.size < WATCHED_RUNS) continue;
      other.close();
      this.watches.delete(id);
    }
    if (watch) this.watches.set(watch.run.run_id, watch);
    this.watch = watch;
    this.dialog = null;
    this.isRestoring = false;
    this.#place.go(watch?.run.run_id ?? null);
    clearInterval(this.#pulse);
    if (watch) this.#pulse = setInterval(() => this.#keepUp(watch), PULSE_MS);
    this.screen.focus(".title");
  }

  /** With what no event tells of: another tab's replies, and a wait that grows. @param {Watch} watch */
  #keepUp(watch) {
    if (![...watch.members.values()].some((member) => member.busy)) return;
    if (watch.isDrivenHere === false) this.#tabs?.tell({ type: "replies_wanted", runId: watch.run.run_id });
    if (watch.run.ended_at) this.screen.redraw(true);
  }

  /** Where a file goes that is dropped anywhere on the console. */
  get fileChoice() {
    return this.watch ? undefined : this.form.fileFields[0]?.choice;
  }

  /** @param {File[]} files */
  takeDrop(files) {
    const isPack = this.mob && (!this.fileChoice || files[0].name.endsWith(".mobpack"));
    if (isPack) this.loadPack(files[0]);
    else this.fileChoice?.add(files);
  }

  /** @param {File} file */
  loadPack(file) {
    return this.attempt("pack", async () => {
      try {
        await this.mob?.loadPack(file);
      } catch (error) {
        throw new Error(`“${file.name}” was not opened: ${/** @type {Error} */ (error).message}`);
      }
      const pack = await this.client.rpc("pack/info");
      this.keepDrafts();
      this.#otherPacks.set(this.pack.digest, this.pack);
      this.pack = pack;
      this.form = new InputForm(pack, this.drafts.forms.get(pack.name));
      this.models?.fitPack();
      this.announcement = `Opened ${this.pack.name} ${this.pack.version}`;
      this.#show(null);
    });
  }
}
