// Where each step and loop of a flow stands.

/**
 * @typedef {object} Step
 * @property {string} state
 * @property {string} place The iteration of each loop around it, as in "0.2".
 * @property {Map<string, boolean>} targets Whether each member that was asked has finished.
 * @property {string} reason Why it failed or was skipped.
 */

const ENDS = ["step_completed", "step_failed", "step_skipped", "step_canceled"];

export class Steps {
  /** @type {Map<string, Step>} The latest execution of each. */
  steps = new Map();
  /** @type {Map<string, {state: string, rounds: number, place: string, body: string}>} */
  loops = new Map();
  /** @type {Set<string>} */
  #working = new Set();

  /** @param {MobEvent["kind"]} event */
  fold(event) {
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
    } else if (type.startsWith("step_")) {
      let step = this.steps.get(event.step_id);
      if (!step || step.place !== place) {
        this.steps.set(
          event.step_id,
          (step = { state: "running", place, targets: new Map(), reason: "" }),
        );
      }
      if ("target" in event) {
        const { identity } = event.target;
        step.targets.set(identity, type !== "step_dispatched");
        if (type === "step_dispatched") this.#working.add(identity);
        else this.#working.delete(identity);
      }
      if (ENDS.includes(type)) {
        step.state = type.slice("step_".length);
        step.reason = "reason" in event ? event.reason : "";
        for (const identity of step.targets.keys()) this.#working.delete(identity);
      }
    }
  }

  /**
   * Whether what happened at `place` belongs to the present round of each loop around it.
   * @type {(flow: Flow, item: FlowItem, place: string) => boolean}
   */
  isCurrent(flow, item, place) {
    if (item.loop === null) return true;
    const loop = this.loops.get(item.loop);
    return (
      !loop?.rounds ||
      (loop.body === place && this.isCurrent(flow, flow.loops[item.loop], loop.place))
    );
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
