// Small pieces that every view uses. lit-html puts each value in as text, never as markup.

import { html, nothing } from "./vendor/lit-html.js";
import { ROWS } from "./limits.js";

/** In place of a run's id, for the mob that a server keeps open. */
export const SERVED_MOB = "served mob";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const SHIELD = "M12 3l7.5 3v5.5c0 4.5-3 8-7.5 9.5-4.5-1.5-7.5-5-7.5-9.5V6z";

/** @type {Record<string, string>} */
const ICONS = {
  alert: "M12 4L2.5 20h19zM12 10v4.5M12 17.4v.1",
  asking: `${RING}M9.6 9.6a2.5 2.5 0 1 1 3.6 2.3c-.8.4-1.2.9-1.2 1.6M12 16.6v.1`,
  canceled: `${RING}M9.5 9.5h5v5h-5z`,
  close: "M6 6l12 12M18 6L6 18",
  completed: `${RING}M8 12.3l2.8 2.8L16 9.5`,
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  damaged: `${RING}M12 7.5v5M12 16v.1`,
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  failed: `${RING}M9 9l6 6M15 9l-6 6`,
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  info: `${RING}M12 11v5.5M12 7.6v.1`,
  interrupted: `${RING}M10 9v6M14 9v6`,
  key: "M4 15.5a4 4 0 1 0 8 0a4 4 0 1 0-8 0M11 12.5L20 4M16.5 7.5l3 3",
  lock: "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3",
  loop: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 4v4.5h-4.5",
  menu: "M4 7h16M4 12h16M4 17h16",
  pack: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  parked: `${RING}M12 7.5V12l3 2`,
  pending: RING,
  play: "M7.5 5v14l11-7z",
  plus: "M12 5v14M5 12h14",
  retire: `${RING}M8 12h8`,
  running: "M21 12a9 9 0 1 1-9-9",
  send: "M12 19V5M6 11l6-6 6 6",
  signed: `${SHIELD}M9 12l2.2 2.2L15.2 10`,
  skipped: `${RING}M8 12h8M13 9l3 3-3 3`,
  stop: "M7 7h10v10H7z",
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  unfinished: RING,
  unsigned: `${SHIELD}M12 8v4.5M12 15.5v.1`,
  upload: "M12 16V5M7.5 9l4.5-4.5L16.5 9M5 20h14",
  waiting: `${RING}M12 7.5V12l3 2`,
  wire: "M4 12h16M8 8l-4 4 4 4M16 8l4 4-4 4",
};

/** @param {string} name */
export const icon = (name) =>
  html`<svg class="icon i-${name}" viewBox="0 0 24 24" aria-hidden="true">
    <path d=${ICONS[name]} />
  </svg>`;

/** @type {Record<string, string>} */
export const STATES = {
  pending: "Not started",
  unfinished: "Not done",
  running: "Running",
  waiting: "Needs approval",
  asking: "Needs an answer",
  parked: "Waits for you",
  interrupted: "Interrupted",
  completed: "Completed",
  failed: "Failed",
  canceled: "Cancelled",
  skipped: "Skipped",
  damaged: "Damaged",
};

/**
 * Nothing drives it, whether or not it waits for a person.
 * @param {Run} run
 */
export const isInterrupted = (run) => run.status === "interrupted" || run.status === "parked";

/** @param {string} state */
export const needsPerson = (state) => ["waiting", "asking", "parked"].includes(state);

/** @type {(run: Run) => string} */
export const stateInList = ({ awaits, status }) => (awaits ? { approval: "waiting", answer: "asking" }[awaits] : status);

/** A name such as `release-triage`, as a person would write it. @param {string} name */
export const inWords = (name) => name.replace(/[_-]+/g, " ").replace(/^./u, (first) => first.toUpperCase());

/** @param {Run} run */
export function titleOf({ title, flow_id, name, status }) {
  // A run without a prompt is titled with the start of its parameters' JSON, where a file is "in/NAME".
  const values = title.startsWith('{"') ? title.replace(/"[^"]*":|"in\/|[{}[\]"]/g, "") : "";
  const kind = inWords(flow_id && flow_id !== "main" ? flow_id : name);
  return values.replace(/,(?! )|\\n/g, " · ") || title.trim() || kind || `${STATES[status]} run`;
}

/** @type {(run: Run) => "rehearsal" | "replay" | null} */
export function standIn(run) {
  if (run.model?.split("/")[0] === "replay") return "replay";
  return run.model === "rehearsal" ? "rehearsal" : null;
}

/** A pack without any calls no model. @param {Pack} pack */
export const hasRoles = (pack) => Object.keys(pack.profiles).length > 0;

/** @type {(pack: Pack, role: string) => unknown} */
export function avatar(pack, role) {
  const place = Object.keys(pack.profiles).indexOf(role);
  const letter = role.match(/[\p{L}\p{N}]/u)?.[0] ?? "?";
  return html`<span class="avatar hue-${Math.max(place, 0) % 6}" aria-hidden="true">${letter}</span>`;
}

/** @type {(tone: "error" | "warning" | "info", content: unknown, action?: unknown) => unknown} */
export const notice = (tone, content, action = nothing) =>
  html`<div class="notice ${tone}" role=${tone === "error" ? "alert" : nothing}>
    ${icon(tone === "info" ? "info" : "alert")}<div>${content}</div>${action}
  </div>`;

/** @type {(label: string, name: string, click: (event: Event) => unknown) => unknown} */
export const iconButton = (label, name, click) =>
  html`<button type="button" class="quiet square" aria-label=${label} title=${label} @click=${click}>
    ${icon(name)}
  </button>`;

/** How much of a long list is drawn. */
export class Shown {
  count = ROWS;

  /** @type {(total: number, label?: string) => unknown} */
  more(total, label = "Show more") {
    if (total <= this.count) return nothing;
    return html`<button type="button" class="quiet more" @click=${() => (this.count += ROWS)}>
      ${label} (${total - this.count})
    </button>`;
  }
}

/** @type {Record<string, string>} What a visitor can do, by the error's code. */
const REMEDIES = {
  not_granted: "Only whoever put this team here can grant them.",
  unsigned: "Ask for a signed copy.",
  unknown_signer: "Only whoever put this team here can trust that key.",
  expired: "Ask for a newly signed copy.",
};

/** @type {(code: string, message: string, facts?: object) => Failure} */
export const failure = (code, message, facts) => Object.assign(new Error(message), { code, facts });

const PASSING = ["disconnected", "draining", "too_many_requests", "stream_not_found"];

/** Whether to wait and try again. @param {Failure} error */
export const isPassing = (error) => PASSING.includes(String(error.code));

/**
 * The runtime's words as a sentence, and then the remedy.
 * @param {Failure} error
 */
export function explain(error) {
  if (error.code === "mob_busy")
    return "Another tab or process has this run open. Go on there, or close that and try again.";
  if (error.code === "draining") return "The server is stopping.";
  // The runtime names a terminal's variables, where a page has fields.
  let text = String(error.message)
    .replace(/(?<=[(;] ?check )[A-Z]+_API_KEY\b/, "the key")
    .replace(/(?<=name and )[A-Z]+_(BASE_URL|HOST)\b/, "the address")
    .replace(/: canceled$/, " was stopped")
    .replace(" schemas/main-input.json", " this team");
  text = text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
  if (!/[.!?]$/.test(text)) text += ".";
  const remedy = REMEDIES[String(error.code)];
  return typeof remedy === "string" ? `${text} ${remedy}` : text;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} count */
export const short = (count) => compact.format(count);

/** @param {number} count */
export const exact = (count) => count.toLocaleString("en");

const SIZE_UNITS = ["kB", "MB", "GB"];

/** @param {number} bytes */
export function sizeOf(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  const power = Math.min(Math.floor(Math.log10(bytes) / 3), SIZE_UNITS.length);
  return `${(bytes / 1000 ** power).toFixed(1)} ${SIZE_UNITS[power - 1]}`;
}

/** @param {number} milliseconds */
export function lasting(milliseconds) {
  const seconds = Math.floor(Math.max(milliseconds, 0) / 1000);
  const minutes = Math.floor(seconds / 60);
  if (!minutes) return `${seconds} s`;
  return minutes < 60 ? `${minutes} min ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(act: (form: HTMLFormElement) => unknown) => (event: SubmitEvent) => void} */
export const onSubmit = (act) => (event) => {
  event.preventDefault();
  act(/** @type {HTMLFormElement} */ (event.target));
};

/** @type {(form: HTMLFormElement, name: string) => string} */
export const typed = (form, name) => String(new FormData(form).get(name) ?? "").trim();

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Whether the page has given up the network. No policy stops a link, so a reply then has none. */
export const isSealed = () => "mobpackSealed" in document.documentElement.dataset;
