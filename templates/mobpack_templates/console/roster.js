// The members of a run: their states, their wiring, and changes to them.

import { html, nothing } from "./vendor/lit-html.js";
import { repeat } from "./vendor/directives/repeat.js";
import { actionForm } from "./action-form.js";
import { memberCost } from "./cost.js";
import { STATES, avatar, icon, isInterrupted, short, typed } from "./ui.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {import("./watch.js").Watch} Watch */

const PEERS_NAMED = 4;

/** @type {(watch: Watch, member: Member) => {state: string, label: string}} */
export function memberState(watch, member) {
  if (member.state === "retired") return { state: "skipped", label: "Retired" };
  if (member.state === "retiring") return { state: "waiting", label: "Retiring" };
  if (member.state === "broken") return { state: "failed", label: "Broken" };
  const wait = watch.waitOf(member.identity);
  if (wait) return { state: wait, label: STATES[wait] };
  const queued = member.queued ? `, ${member.queued} queued` : "";
  if (member.busy && isInterrupted(watch.run)) return { state: "interrupted", label: `Paused${queued}` };
  if (member.busy && watch.hidesWait) return { state: "waiting", label: `Working or waiting${queued}` };
  if (member.busy && (watch.isDrivenHere || !watch.wantsKey))
    return { state: "running", label: `Working${queued}` };
  return { state: "pending", label: `Idle${queued}` };
}

/** @type {(watch: Watch, member: Member) => unknown} */
export function wiring(watch, { wired_to: peers }) {
  if (!peers.length) return nothing;
  const names = peers.slice(0, PEERS_NAMED).map((peer) => watch.nameOf(peer));
  if (peers.length > PEERS_NAMED) names.push(`${peers.length - PEERS_NAMED} more`);
  return html`<span class="wires">${icon("wire")}<span class="unseen">wired to</span> ${names.join(", ")}</span>`;
}

/** @type {(app: App, watch: Watch, identity: string) => void} */
export function showMember(app, watch, identity) {
  watch.pick(identity);
  // Where the transcript takes the list's place, focus must go with it.
  app.screen.focus(".transcript h2", true);
}

/** @type {(app: App, watch: Watch) => unknown} */
export function roster(app, watch) {
  const members = [...watch.members.values()];
  return html`<section class="card" aria-labelledby="members">
    <header>
      <h2 id="members">Members</h2>
      <span>${members.filter((member) => member.state !== "retired").length}</span>
      ${
        watch.can("mob/spawn")
          ? html`<button class="quiet" @click=${() => askToSpawn(app, watch)}>${icon("plus")} Spawn</button>`
          : nothing
      }
    </header>
    <ul class="members">
      ${repeat(
        members.slice(0, watch.shownMembers.count),
        (member) => member.identity,
        (member) => memberRow(app, watch, member),
      )}
    </ul>
    ${watch.shownMembers.more(members.length)}
  </section>`;
}

/** @type {(app: App, watch: Watch, member: Member) => unknown} */
function memberRow(app, watch, member) {
  const { identity, profile, host, generation, tokens_used } = member;
  const { state, label } = memberState(watch, member);
  const name = watch.nameOf(identity);
  const tags = [
    !name.startsWith(profile) && profile,
    generation > 0 && `generation ${generation + 1}`,
    host && `on ${host}`,
  ];
  return html`<li>
    <button class="row" aria-current=${identity === watch.selected}
      @click=${() => showMember(app, watch, identity)}>
      ${avatar(app.pack, profile)}
      <span>
        <b>${name} ${tags.filter(Boolean).map((tag) => html`<span class="tag">${tag}</span> `)}</b>
        <small>${wiring(watch, member)}</small>
      </span>
      <small class="spent">${tokens_used ? `${short(tokens_used)} tokens` : nothing}${memberCost(watch, identity)}</small>
      <small class="state ${state}">${label}</small>
    </button>
  </li>`;
}

/** @type {(app: App, watch: Watch) => void} */
function askToSpawn(app, watch) {
  const seen = [...watch.members.values()].map((member) => member.profile);
  const roles = new Set(
    watch.run.digest === app.pack.digest ? Object.keys(app.pack.profiles) : seen,
  );
  const fields = html`<div class="pair">
      <label class="field"><span>Role</span>
        <select name="role" autofocus>${[...roles].map((role) => html`<option value=${role}>${role}</option>`)}</select>
      </label>
      <label class="field"><span>Name <small>optional</small></span>
        <input name="identity" spellcheck="false" autocapitalize="off" autocomplete="off" />
      </label>
    </div>
    <label class="field"><span>First message <small>optional</small></span>
      <textarea name="text"></textarea>
    </label>`;
  /** @param {HTMLFormElement} form */
  const spawn = async (form) => {
    const profile = typed(form, "role");
    let number = 1;
    while (watch.members.has(`${profile}-${number}`)) number++;
    const identity = typed(form, "identity") || `${profile}-${number}`;
    await watch.spawn(identity, profile, typed(form, "text"));
  };
  app.showDialog({ title: "Spawn a member", body: () => actionForm(app, "Spawn", fields, spawn) });
}

/** @type {(verb: string, method: string, effect: string) => (app: App, watch: Watch, identity: string) => void} */
const confirmation = (verb, method, effect) => (app, watch, identity) => {
  const act = () => watch.act(method, { identity });
  const body = () => actionForm(app, verb, html`<p>${effect}</p>${effectOnRun(watch, identity)}`, act);
  app.showDialog({ title: `${verb} ${watch.nameOf(identity)}?`, body });
};

/** @type {(watch: Watch, identity: string) => unknown} */
function effectOnRun(watch, identity) {
  const step = watch.stepOf(identity);
  const retry = "You can then retry the run, which keeps what it has finished.";
  if (step !== undefined) {
    return html`<p>It is working on the step <b>${step}</b>. That fails, and the whole run with it,
      unless the flow tries again or can do without it. ${retry}</p>`;
  }
  const isLead = identity === watch.lead && !watch.run.ended_at;
  return isLead ? html`<p>It is answering this run, which fails without that answer. ${retry}</p>` : nothing;
}

const confirmStop = confirmation("Stop", "mob/hard_cancel", "Its turn ends at once.");

/** It asks first if a run depends on the turn. @type {(app: App, watch: Watch, identity: string) => void} */
export function stopTurn(app, watch, identity) {
  if (effectOnRun(watch, identity) !== nothing) confirmStop(app, watch, identity);
  else app.attempt("stop", () => watch.act("mob/hard_cancel", { identity }));
}

export const confirmRetire = confirmation(
  "Retire",
  "mob/retire",
  "It stops its work and leaves the team. A step that needs it may fail.",
);

export const confirmRespawn = confirmation(
  "Respawn",
  "mob/respawn",
  "It starts again with the same role and wiring, and remembers nothing.",
);
