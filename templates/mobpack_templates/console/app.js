// What the console knows and does, apart from how it looks.

import { failure } from "./client.js";
import { InputForm } from "./form.js";
import { POLL_MS, WATCHED_RUNS } from "./limits.js";
import { recall, remember } from "./storage.js";
import { takingTurns } from "./turns.js";
import { SERVED_MOB, Shown, isInterrupted } from "./ui.js";

/** @typedef {import("./watch.js").Watch} Watch */

/**
 * @typedef {object} Screen
 * @property {(soon?: boolean) => void} redraw With `soon`, a few frames may pass.
 * @property {(selector: string, onlyIfLost?: boolean) => void} focus After the next frame.
 */

const KEY_NOT_KEPT = failure("missing_key", "enter the run’s key first");

export class App {
  /** @type {Run[]} */
  runs = [];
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
  closed = false;
  #poll = 0;
  /** Counts changes of screen, so that a slow one does not replace a later one. */
  #choice = 0;
  /** The runs that this tab set going. If one stops, the cause is here, so it is left to the visitor. */
  #resumed = new Set();
  // A run's state is found by trying its lock, so of two readings at once one would say "running".
  #inTurn = takingTurns();

  /**
   * @param {Client} client
   * @param {Pack} pack
   * @param {Screen} screen
   * @param {Mob | null} mob Null behind a gateway.
   * @param {import("./models.js").Models | null} models Null if the visitor has no say in them.
   */
  constructor(client, pack, screen, mob, models) {
    this.client = client;
    this.screen = screen;
    this.mob = mob;
    this.models = models;
    this.pack = pack;
    this.form = new InputForm(pack);
    this.flow = firstFlow(pack);
  }

  /** Go back to the run that was on the screen, and carry on with those that were interrupted. */
  async restore() {
    const choice = this.#choice;
    this.attempt("graph", async () => (this.views.graph = await import("./graph.js")));
    await this.refreshRuns();
    const interrupted = this.#toCarryOn();
    const last = recall("sessionStorage", "run");
    const shown = this.runs.find((run) => run.run_id === last) ?? interrupted[0];
    try {
      if (choice !== this.#choice) return;
      if (last === SERVED_MOB && this.pack.served) await this.openServedMob();
      else if (shown && shown.status !== "damaged") await this.#open(shown);
    } finally {
      await this.#carryOn(interrupted);
    }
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
    this.closed = true;
    clearTimeout(this.#poll);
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
  report(run_id) {
    return this.#inTurn(() => this.client.rpc("run/get", { run_id }));
  }

  async refreshRuns() {
    try {
      this.runs = (await this.#inTurn(() => this.client.rpc("run/list"))).runs;
      this.screen.redraw();
    } finally {
      clearTimeout(this.#poll);
      if (!this.closed && this.runs.some(this.#runsUnseen)) {
        this.#poll = setTimeout(() => this.#takeOver().catch(() => {}), POLL_MS);
      }
    }
  }

  /** Carry on with the runs of a tab that has closed since the last look. */
  async #takeOver() {
    const wereElsewhere = new Set(this.runs.filter(this.#runsUnseen).map((run) => run.run_id));
    await this.refreshRuns();
    for (const { run_id, status } of this.runs) {
      const watch = this.watches.get(run_id);
      if (watch && watch.run.status !== status) await watch.readReport();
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
        if (!field) throw error;
        this.screen.focus(`#${field.id}`);
      }
    });
  }

  /** What the recorded run was given, if the visitor chose it. A recording holds no files. */
  get replay() {
    const replay = this.models?.mode === "replay" ? this.mob?.site.replay : null;
    if (!replay) return null;
    const files = this.form.files();
    const params = Object.entries(replay.params ?? {}).filter(([name]) => !Object.hasOwn(files, name));
    return { flow: replay.flow, prompt: replay.prompt, params: Object.fromEntries(params) };
  }

  async #start() {
    const request = this.replay ?? { flow: this.flow, params: this.form.params() };
    this.models?.confirm(null);
    const views = (this.views.run = await import("./run.js"));
    const options = { files: this.form.files() };
    const started = await this.openMob(null, "run/start", { ...request, subscribe: true }, options);
    this.#resumed.add(started.run_id);
    const watch = new views.Watch(this, await this.report(started.run_id));
    this.#show(watch);
    watch.follow(started.stream_id);
    await this.refreshRuns();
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
    if (choice !== this.#choice) return;
    this.views.run = views;
    const watch = new views.Watch(this, report);
    this.#show(watch);
    watch.follow(null);
    if (isInterrupted(report) && (await this.models?.lacksKey(report))) watch.setback = KEY_NOT_KEPT;
  }

  /** The server's own mob is watched like a run that has ended and left its members. */
  openServedMob() {
    return this.attempt(SERVED_MOB, async () => {
      const { served, name, digest } = this.pack;
      if (!served) return;
      const known = this.watches.get(SERVED_MOB);
      if (known) return this.#show(known);
      const choice = ++this.#choice;
      const views = (this.views.run = await import("./run.js"));
      if (choice !== this.#choice) return;
      const now = new Date().toISOString();
      const watch = new views.Watch(this, {
        ...served,
        run_id: SERVED_MOB,
        flow_id: null,
        model: null,
        status: "completed",
        name,
        digest,
        title: served.mob_id,
        started_at: now,
        ended_at: now,
        first_cursor: 0,
        retries: 0,
        approvals: [],
        questions: [],
        warnings: [],
        files: [],
        error: null,
        result: null,
        outputs: {},
        accounting: /** @type {any} */ ({ usage_total: { input_tokens: 0, output_tokens: 0 } }),
      });
      this.#show(watch);
      watch.follow(null);
    });
  }

  /** @param {Run} run */
  async remove({ run_id }) {
    await this.client.rpc("run/rm", { run_ids: [run_id] });
    this.announcement = "Run deleted";
    if (this.watch?.run.run_id === run_id) this.#show(null);
    await this.refreshRuns();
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
    remember("sessionStorage", "run", watch?.run.run_id ?? null);
    this.screen.focus(".title");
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
      this.pack = await this.client.rpc("pack/info");
      this.form = new InputForm(this.pack);
      this.flow = firstFlow(this.pack);
      this.models?.fitPack();
      this.announcement = `Opened ${this.pack.name} ${this.pack.version}`;
      this.#show(null);
    });
  }
}

/** @param {Pack} pack */
function firstFlow(pack) {
  return pack.default_flow ?? Object.keys(pack.flows).at(0) ?? null;
}
