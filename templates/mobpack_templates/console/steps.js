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
  /** @type {Map<string, {state: string, rounds: number}>} */
  loops = new Map();
  /** @type {Set<Step>} */
  #running = new Set();

  /** @param {MobEvent["kind"]} event */
  fold(event) {
    const { type, step_id, loop_id, place } = event;
    if (type === "loop_iteration_started") {
      this.loops.set(loop_id, { state: "running", rounds: event.iteration + 1 });
    } else if (type === "loop_ended") {
      this.loops.set(loop_id, { state: event.status, rounds: this.loops.get(loop_id)?.rounds ?? 0 });
    } else if (type.startsWith("step_")) {
      let step = this.steps.get(step_id);
      if (!step || step.place !== place) {
        this.steps.set(step_id, (step = { state: "running", place, targets: new Map(), reason: "" }));
        this.#running.add(step);
      }
      if (event.target) step.targets.set(event.target.identity, type !== "step_dispatched");
      if (ENDS.includes(type)) {
        Object.assign(step, { state: type.slice("step_".length), reason: event.reason ?? "" });
        this.#running.delete(step);
      }
    }
  }

  /** @param {string | null} identity */
  isWorking(identity) {
    for (const step of this.#running) if (step.targets.get(String(identity)) === false) return true;
    return false;
  }
}
