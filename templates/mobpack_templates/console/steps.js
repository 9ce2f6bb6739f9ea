// Where each step and loop of a flow stands.

/**
 * @typedef {object} Step
 * @property {string} state
 * @property {string} place The iteration of each loop around it, as in "0.2".
 * @property {Map<string, boolean>} targets Whether each member that was asked has finished.
 * @property {string} reason Why it failed or was skipped.
 * @property {Items | null} items If it is a map.
 *
 * @typedef {object} Items
 * @property {number} count
 * @property {number} done
 * @property {Map<number, string>} failures Why, by the item's index.
 *
 * @typedef {{state: string, rounds: number, place: string, body: string}} Loop
 * @typedef {Extract<MobEvent["kind"], {step_id: string, place: string}>} StepEvent
 */

const ENDS = ["step_completed", "step_failed", "step_skipped", "step_canceled"];

export class Steps {
  /** @type {Map<string, Step>} The latest execution of each. */
  steps = new Map();
  /** @type {Map<string, Loop>} */
  loops = new Map();
  /** @type {string | null} The step whose output is the run's result. */
  resultStep = null;
  /** @type {Set<string>} */
  #working = new Set();

  /** @param {Flow | null} flow Null if only the events can be believed. */
  constructor(flow) {
    this.flow = flow;
  }

  /** @param {MobEvent["kind"]} event */
  fold(event) {
    if (event.type === "flow_started") this.resultStep = event.result_step;
    if (event.type === "flow_retried") return this.#reopen();
    if (!("place" in event)) return;
    const { type, place } = event;
    if (type === "loop_iteration_started") {
      const body = place ? `${place}.${event.iteration}` : `${event.iteration}`;
      this.loops.set(event.loop_id, { state: "running", rounds: event.iteration + 1, place, body });
    } else if (type === "loop_ended") {
      this.loops.set(event.loop_id, {
        rounds: 0,
        body: "",
        ...this.loops.get(event.loop_id),
        place,
        state: event.status,
      });
    } else {
      this.#foldStep(event);
    }
  }

  /** @param {StepEvent} event */
  #foldStep(event) {
    const { type, place } = event;
    let step = this.steps.get(event.step_id);
    if (!step || step.place !== place) {
      step = { state: "running", place, targets: new Map(), reason: "", items: null };
      this.steps.set(event.step_id, step);
    }
    if (step.state === "pending") step.state = "running";
    if ("target" in event) this.#note(step, event.target.identity, type !== "step_dispatched");
    if (type === "items_begun") {
      step.items = event.is_map ? { count: event.count, done: 0, failures: new Map() } : null;
    } else if (type === "item_started" && event.agent_identity) {
      this.#note(step, event.agent_identity, false); // it goes on to other items
    } else if (type === "item_completed" && step.items) {
      step.items.done = event.done;
    } else if (type === "item_failed" && !event.retried) {
      step.items?.failures.set(event.index, event.reason);
    } else if (ENDS.includes(type)) {
      step.state = type.slice("step_".length);
      step.reason = "reason" in event ? event.reason : "";
      for (const identity of step.targets.keys()) this.#working.delete(identity);
    }
  }

  /** @type {(step: Step, identity: string, hasFinished: boolean) => void} */
  #note(step, identity, hasFinished) {
    step.targets.set(identity, hasFinished);
    if (hasFinished) this.#working.delete(identity);
    else this.#working.add(identity);
  }

  /** As the runtime does for a retry: what completed stays, and so does a skip that no failure caused. */
  #reopen() {
    /** @type {Map<string, boolean>} */
    const known = new Map();
    /** @type {(id: string) => boolean} */
    const stays = (id) => {
      if (!known.has(id)) {
        const state = (this.steps.get(id) ?? this.loops.get(id))?.state;
        const item = this.flow?.steps[id] ?? this.flow?.loops[id];
        const isOwnSkip = state === "skipped" && Boolean(item?.depends_on.every(stays));
        known.set(id, state === "completed" || isOwnSkip);
      }
      return Boolean(known.get(id));
    };
    for (const [id, step] of this.steps) {
      if (stays(id)) continue;
      step.state = "pending";
      step.reason = "";
      step.targets.clear();
      step.items?.failures.clear();
    }
    for (const [id, loop] of this.loops) if (!stays(id)) loop.state = "running";
  }

  /** What is known of a step in the present round of each loop around it. @param {string} id */
  step(id) {
    const step = this.steps.get(id);
    return step && this.#isCurrent(this.flow?.steps[id], step.place) ? step : undefined;
  }

  /** @param {string} id */
  loop(id) {
    const loop = this.loops.get(id);
    return loop?.rounds && this.#isCurrent(this.flow?.loops[id], loop.place) ? loop : undefined;
  }

  /** @type {(item: FlowItem | undefined, place: string) => boolean} */
  #isCurrent(item, place) {
    if (!item?.loop) return true;
    const loop = this.loops.get(item.loop);
    if (!loop?.rounds) return true;
    return loop.body === place && this.#isCurrent(this.flow?.loops[item.loop], loop.place);
  }

  /**
   * A member at work on a step: `preferred` if it is, or if nobody is.
   * @param {string | null} preferred
   */
  worker(preferred) {
    return this.#working.has(String(preferred))
      ? preferred
      : (this.#working.keys().next().value ?? preferred);
  }
}
