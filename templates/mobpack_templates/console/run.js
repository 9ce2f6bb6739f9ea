// The screen of one run: its state, flow, result, members and approvals.

import { html, nothing } from "./vendor/lit-html.js";
import { stringify } from "./vendor/json.js";
import { repeat } from "./vendor/directives/repeat.js";
import { standIn, titleOf } from "./frame.js";
import { flowGraph, plainGraph } from "./graph.js";
import { GRAPH_NODES, ROWS } from "./limits.js";
import { STAND_INS, keyFields } from "./model-fields.js";
import { memberState, roster, showMember } from "./roster.js";
import { transcript } from "./transcript.js";
import { STATES, explain, icon, isInterrupted, notice, onSubmit, short, typed } from "./ui.js";
import { readable, verbatim } from "./values.js";
import { Watch } from "./watch.js";

export { Watch };

/** @typedef {import("./app.js").App} App */

/** @type {WeakMap<RunReport, unknown>} */
const results = new WeakMap();

/** @type {(app: App, watch: Watch) => unknown} */
export function runView(app, watch) {
  /** @type {(pane: Watch["pane"], label: string) => unknown} */
  const tab = (pane, label) =>
    html`<button aria-pressed=${watch.pane === pane} @click=${() => (watch.pane = pane)}>${label}</button>`;
  const view = () => html`<div class="run on-${watch.pane}">
    ${watch.isRun ? heading(app, watch) : mobHeading(watch)}
    <div class="notices">
      ${app.error && !app.dialog ? notice("error", explain(app.error)) : nothing}
      ${obstacle(app, watch)}
      ${watch.run.status === "failed" && watch.run.error ? notice("error", explain(watch.run.error)) : nothing}
      ${repeat(
        watch.approvals.slice(0, ROWS),
        (a) => a.call_id,
        (a) => approval(app, watch, a),
      )}
    </div>
    <div class="tabs">${tab("overview", "Overview")}${tab("transcript", "Transcript")}</div>
    <div class="overview">
      ${watch.run.flow_id === null ? wiringCard(app, watch) : flowCard(app, watch)}
      ${resultCard(app, watch)} ${watch.members.size || !watch.isRun ? roster(app, watch) : nothing}
    </div>
    ${transcript(app, watch)}
  </div>`;
  return repeat([watch], () => watch, view);
}

/** @type {(app: App, watch: Watch) => unknown} */
function heading(app, watch) {
  const { run, state, tokens } = watch;
  const mode = standIn(run);
  const cancel = () =>
    app.attempt("cancel", async () => {
      await app.client.rpc("run/cancel", { run_id: run.run_id });
      await watch.readReport();
      if (watch.obstacle?.code === "missing_key") watch.follow(null);
    });
  const report = () => save(`${fileName(run)}-report.json`, stringify(run, 2));
  return html`<div class="heading">
    <div>
      <h2 class="title" tabindex="-1" title=${titleOf(run)}>${titleOf(run)}</h2>
      <p class="meta">
        <span class="pill ${state}">${icon(state)}${STATES[state]}</span>
        ${
          mode
            ? html`<span class="pill waiting" title=${STAND_INS[mode]}>
              ${mode === "replay" ? "Replay: recorded answers" : "Rehearsal: no model ran"}
            </span>`
            : run.model && run.model !== "page"
              ? html`<span class="wide-only">${run.model}</span>`
              : nothing
        }
        ${isInterrupted(run) ? nothing : html`<span>${duration(run)}</span>`}
        <span class="tokens">
          ${short(tokens.input_tokens + tokens.output_tokens)} tokens
          <span class="wide-only">(${short(tokens.input_tokens)} in, ${short(tokens.output_tokens)} out)</span>
        </span>
      </p>
    </div>
    ${
      run.ended_at
        ? html`<button aria-label="Download report" @click=${report}>
          ${icon("download")}<span class="wide-only">Report</span>
        </button>`
        : html`<button aria-label="Cancel run" aria-disabled=${app.busy.has("cancel")} @click=${cancel}>
          ${icon("stop")}<span>Cancel<span class="wide-only"> run</span></span>
        </button>`
    }
  </div>`;
}

/** @param {Watch} watch */
function mobHeading({ run }) {
  return html`<div class="heading">
    <div>
      <h2 class="title" tabindex="-1">${run.mob_id}</h2>
      <p class="meta">
        <span>The server keeps these members. A new run gets its own.</span>
      </p>
    </div>
  </div>`;
}

/** @param {Run} run */
function duration({ started_at, ended_at }) {
  const elapsed = (ended_at ? Date.parse(ended_at) : Date.now()) - Date.parse(started_at);
  const seconds = Math.max(elapsed, 0) / 1000;
  if (seconds < 60) return `${ended_at ? seconds.toFixed(1) : Math.floor(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function obstacle(app, watch) {
  const { obstacle, run } = watch;
  const { models } = app;
  if (models && (obstacle?.code === "missing_key" || watch.wantsKey)) {
    const go = onSubmit(() =>
      app.attempt("key", async () => {
        models.confirm(run);
        await models.using(run, async () => (watch.wantsKey = false));
        if (obstacle?.code === "missing_key") watch.follow(null);
        app.screen.focus(".title");
      }),
    );
    return html`<form class="card padded stack ask" @submit=${go}>
      <div>
        <h2>${run.ended_at ? "Enter the key to go on" : "Enter the key to resume this run"}</h2>
        <p class="hint">The run is saved, but the key was kept only while the page was open.</p>
      </div>
      ${keyFields(models, run)}
      <div><button class="primary">${icon("play")} ${run.ended_at ? "Use this key" : "Resume"}</button></div>
    </form>`;
  }
  if (!obstacle) return nothing;
  if (obstacle.code === "mob_busy") {
    const other = app.mob ? "Another tab" : "Another process";
    return notice(
      "info",
      `${other} has this run open. Its members appear here once that one closes.`,
    );
  }
  if (watch.retrying) return notice("warning", `${explain(obstacle)} Trying again…`);
  const again = () =>
    app.attempt("resume", async () => {
      await watch.readReport();
      watch.follow(null);
    });
  const button = html`<button @click=${again}>${run.ended_at ? "Try again" : "Resume"}</button>`;
  return notice("error", explain(obstacle), button);
}

/** @type {(app: App, watch: Watch, asked: Approval) => unknown} */
function approval(app, watch, { call_id, identity, tool, arguments: given }) {
  /** @type {(approve: boolean, reason: string) => unknown} */
  const decide = (approve, reason) =>
    app.attempt(`decide ${call_id}`, async () => {
      await watch.rpc("approval/decide", { call_id, approve, reason });
      watch.approvals = watch.approvals.filter((other) => other.call_id !== call_id);
      app.screen.focus(".title");
    });
  // The second half of a double click would land on the next call, which has moved up.
  const approve = (/** @type {MouseEvent} */ event) => event.detail > 1 || decide(true, "");
  // Enter in the reason denies; approving takes the button.
  return html`<form class="card ask approval" aria-label="Approval for ${tool}"
    @submit=${onSubmit((form) => decide(false, typed(form, "reason")))}>
    <h2>${watch.nameOf(identity)} asks to run <code>${tool}</code></h2>
    ${verbatim(given)}
    <div class="actions">
      <input name="reason" aria-label="Reason for denying" placeholder="Why not?" autocomplete="off" />
      <button>Deny</button>
      <button type="button" class="primary" @click=${approve}>Approve</button>
    </div>
  </form>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function flowCard(app, watch) {
  const { run } = watch;
  const { steps, loops } = watch.steps;
  // A run of another version may have had another flow, so only its events can be believed.
  const flow = run.digest === app.pack.digest ? app.pack.flows[String(run.flow_id)] : null;
  if (!flow && !steps.size) return nothing;
  const total = Object.keys(flow?.steps ?? {}).length;
  /** @param {string} id */
  const step = (id) => {
    const latest = steps.get(id);
    const isPast = flow && latest && !watch.steps.isCurrent(flow, flow.steps[id], latest.place);
    const { state, targets, reason } = (isPast ? undefined : latest) ?? {};
    const asked = [...(targets?.keys() ?? [])];
    const done = asked.filter((identity) => targets?.get(identity)).length;
    const role = flow?.steps[id].role ?? watch.members.get(asked[0])?.profile ?? "";
    const waits = watch.approvals.some(({ identity }) => targets?.get(identity) === false);
    const shown = asked.find((identity) => !targets?.get(identity)) ?? asked[0];
    return {
      title: id,
      detail: asked.length > 1 ? `${role} · ${done}/${asked.length}` : role,
      state: waits
        ? "waiting"
        : (state ?? (Object.hasOwn(run.outputs, id) ? "completed" : "pending")),
      reason,
      click: shown ? () => showMember(app, watch, shown) : undefined,
    };
  };
  /** @param {string} id */
  const loop = (id) => {
    const { state, rounds, place = "" } = loops.get(id) ?? {};
    if (!flow || !rounds || !watch.steps.isCurrent(flow, flow.loops[id], place)) return {};
    return { state, detail: `round ${rounds} of ${flow.loops[id].max_iterations}` };
  };
  return html`<section class="card" aria-labelledby="flow">
    <header>
      <h2 id="flow">Flow</h2>
      <span>${flow?.description || run.flow_id}</span>
      ${total > GRAPH_NODES ? html`<small>${steps.size} of ${total} steps begun</small>` : nothing}
    </header>
    ${
      flow
        ? flowGraph(flow, step, loop, watch.shownSteps)
        : plainGraph([...steps.keys()], [], step, watch.shownSteps)
    }
  </section>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function wiringCard(app, watch) {
  const members = [...watch.members.values()].filter((member) => member.state !== "retired");
  if (members.length > GRAPH_NODES) return nothing;
  const ids = members.map((member) => member.identity);
  ids.sort((a, b) => Number(b === watch.lead) - Number(a === watch.lead));
  const edges = members.flatMap(({ identity, wired_to }) =>
    wired_to
      .filter((peer) => ids.indexOf(peer) > ids.indexOf(identity))
      .map((peer) => /** @type {[string, string]} */ ([identity, peer])),
  );
  if (!edges.length) return nothing;
  /** @param {string} identity */
  const look = (identity) => {
    const { state, label } = memberState(
      watch,
      /** @type {Member} */ (watch.members.get(identity)),
    );
    const click = () => showMember(app, watch, identity);
    return { title: watch.nameOf(identity), detail: label, state, label: "", click };
  };
  return html`<section class="card" aria-labelledby="wiring">
    <header><h2 id="wiring">Who talks to whom</h2></header>
    ${plainGraph(ids, edges, look)}
  </section>`;
}

/** @type {(app: App, watch: Watch) => unknown} */
function resultCard(app, watch) {
  const { run } = watch;
  const { result } = run;
  if (!run.ended_at || result === null) return nothing;
  if (!results.has(run))
    results.set(
      run,
      readable(result, (key) => watch.nameOf(key)),
    );
  const isText = typeof result === "string";
  const text = () => (isText ? result : stringify(result, 2));
  const copy = () =>
    app.attempt("copy", async () => {
      await navigator.clipboard.writeText(text());
      app.announcement = "Copied";
    });
  return html`<section class="card result" aria-labelledby="result">
    <header>
      <h2 id="result">${run.status === "completed" ? "Result" : "Result so far"}</h2>
      <span></span>
      ${navigator.clipboard ? html`<button class="quiet" @click=${copy}>${icon("copy")} Copy</button>` : nothing}
      <button class="quiet" @click=${() => save(`${fileName(run)}.${isText ? "md" : "json"}`, text())}>
        ${icon("download")} Download
      </button>
    </header>
    <div class="padded" tabindex="0">${results.get(run)}</div>
  </section>`;
}

/** @param {Run} run */
const fileName = ({ name, run_id }) =>
  `${name}-${run_id.slice(0, 8)}`.replace(/[^\p{L}\p{N}_-]/gu, "-");

/** @type {(name: string, text: string) => void} */
function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
