// Reports that the console makes up: the server's own mob is watched like a run that has ended and
// left its members, and a grant may show a run's state without what it has made.

import { SERVED_MOB } from "./ui.js";

/** @type {(pack: Pack, mob_id: string) => RunReport} */
export function servedMobReport({ name, digest }, mob_id) {
  const now = new Date().toISOString();
  return bareReport({
    mob_id,
    run_id: SERVED_MOB,
    flow_id: null,
    model: null,
    status: "completed",
    name,
    digest,
    title: mob_id,
    started_at: now,
    ended_at: now,
    first_cursor: 0,
    retries: 0,
    started_by: null,
    error: null,
    awaits: null,
  });
}

/** @type {(run: Run) => RunReport} */
export function bareReport(run) {
  return {
    ...run,
    approvals: [],
    questions: [],
    warnings: [],
    files: [],
    result: null,
    outputs: {},
    accounting: /** @type {any} */ ({ usage_total: { input_tokens: 0, output_tokens: 0 } }),
  };
}
