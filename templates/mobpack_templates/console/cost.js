// What a run and its members have cost.

import { html, nothing } from "./vendor/lit-html.js";

/** @typedef {import("./watch.js").Watch} Watch */
/** @typedef {number | null} Cost Null where no price is known. */

/** @type {(a: Cost | undefined, b: Cost | undefined) => Cost} */
const sum = (a, b) => (a === null || typeof b !== "number" ? null : (a ?? 0) + b);

/** The costs in a run's events, which come sooner than its report. */
export class CostTally {
  /** @type {Cost} */
  total = 0;
  /** @type {Map<string, Cost>} */
  members = new Map();

  /** @type {(identity: string, cost: Cost | undefined) => void} */
  add(identity, cost) {
    this.total = sum(this.total, cost);
    this.members.set(identity, sum(this.members.get(identity), cost));
  }
}

/** @type {(cost: number) => string} Small sums keep enough digits to tell them from nothing. */
function dollars(cost) {
  return cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
}

/** @type {(watch: Watch) => unknown} Nothing for a run that is free. */
export function runCost(watch) {
  const cost = watch.isCounting ? watch.costs.total : watch.run.accounting.cost_usd;
  if (cost === null) return html`<span class="cost wide-only">Cost unknown</span>`;
  return cost ? html`<span class="cost" title="An estimate, from list prices">${dollars(cost)}</span>` : nothing;
}

/** @type {(watch: Watch, identity: string) => unknown} */
export function memberCost(watch, identity) {
  const cost = watch.isCounting
    ? watch.costs.members.get(identity)
    : watch.run.accounting?.members?.[identity]?.cost_usd;
  return cost ? `, ${dollars(cost)}` : nothing;
}
