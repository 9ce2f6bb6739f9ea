// Who signed the pack, what it may do, and who is in the team.

import { html, nothing } from "./vendor/lit-html.js";
import { ROWS } from "./limits.js";
import { avatar, counted, hasRoles, icon, isSealed } from "./ui.js";

/** @type {Record<string, string>} */
const POWERS = {
  python: "Run its own Python code",
  shell: "Run shell commands",
  mcp: "Use the MCP server",
  net: "Connect to",
  secret: "Read the secret",
};

const IN_SHORT = new Map([
  ["python", "run its own code"],
  ["shell", "run commands"],
  ["mcp", "use other services"],
  ["net", "connect to other sites"],
  ["secret", "read secrets"],
]);

/**
 * The name is only a key's label, by default that of its file, so "me" must not read as the visitor.
 * @param {Pack["signers"][number]} signer
 */
export function signerName({ name, fingerprint }) {
  return html`“<bdi>${name}</bdi>” (key ${fingerprint.replace("SHA256:", "").slice(0, 8)})`;
}

/** Who signed it, in one line. @type {(pack: Pack, isChecked: boolean) => unknown} */
export function signature(pack, isChecked) {
  if (!isChecked) return html`<p class="signature pending">${icon("running")}<span>Checking who signed it…</span></p>`;
  const { signers, powers } = pack;
  const names = signers.map((signer, at) => html`${at ? ", " : ""}${signerName(signer)}`);
  const kinds = new Set(powers.map((power) => IN_SHORT.get(power.split(":")[0]) ?? "use this computer"));
  return html`<p class="signature ${signers.length ? "completed" : "waiting"}">
    ${icon(signers.length ? "signed" : "unsigned")}
    <span>
      <b>${signers.length ? html`Signed by ${names}.` : "No trusted signer."}</b>
      ${kinds.size ? `It may ${new Intl.ListFormat("en").format(kinds)}.` : nothing}
    </span>
  </p>`;
}

/** @param {Pack} pack */
export function trust(pack) {
  const { signers, powers, digest } = pack;
  return html`<div class="facts">
    ${signers.map(
      ({ name, fingerprint }) =>
        html`<div class="signer completed">
          ${icon("signed")}
          <div><b>Signed by “<bdi>${name}</bdi>”</b><code>${fingerprint}</code></div>
        </div>`,
    )}
    ${
      signers.length
        ? nothing
        : html`<div class="signer waiting">
          ${icon("unsigned")}
          <div><b>No trusted signature</b><span>Nothing shows who made this pack.</span></div>
        </div>`
    }
    <div>
      <h3>What it may do</h3>
      <ul class="powers">
        ${hasRoles(pack) && !isSealed() ? html`<li>Send your input to its models</li>` : nothing}
        ${powers.map(power)}
      </ul>
      ${
        powers.length
          ? nothing
          : html`<p class="hint">It asks for no code, shell, network host or secret.</p>`
      }
    </div>
    ${digest ? html`<div><h3>Digest</h3><code>${digest}</code></div>` : nothing}
  </div>`;
}

/** @param {string} spelling As `--allow` takes it. */
function power(spelling) {
  const [kind, ...rest] = spelling.split(":");
  if (!Object.hasOwn(POWERS, kind)) return html`<li class="asked"><code>${spelling}</code></li>`;
  return html`<li class="asked">
    ${POWERS[kind]} ${rest.length ? html`<code>${rest.join(":")}</code>` : nothing}
  </li>`;
}

/** @param {string[]} tools */
function toolList(tools) {
  const named = tools.filter((tool) => tool !== "comms"); // the wiring shows that one
  return named.length ? html`<p class="hint">Tools: ${named.join(", ")}</p>` : nothing;
}

/** @type {(pack: Pack, inUse: string | null) => unknown} `inUse` is a model that replaces the pack's. */
export function team(pack, inUse) {
  const profiles = Object.entries(pack.profiles);
  return html`<ul class="roles">
      ${profiles.slice(0, ROWS).map(
        ([role, { model, description, count, tools }]) =>
          html`<li>
            ${avatar(pack, role)}
            <div>
              <b>${role}</b> ${count > 1 ? html`<span class="tag">× ${count}</span>` : nothing}
              ${description ? html`<p>${description}</p>` : nothing}
              <code>${inUse ?? model}</code>
              ${toolList(tools)}
            </div>
          </li>`,
      )}
    </ul>
    ${
      profiles.length > ROWS
        ? html`<p class="hint">And ${counted(profiles.length - ROWS, "more role")}.</p>`
        : nothing
    }`;
}
