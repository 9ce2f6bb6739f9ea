// Which of the visitor's model settings an error is about, and its cause in plain words.

import { PROVIDERS, accountOf } from "./models.js";
import { explain } from "./ui.js";

/**
 * @typedef {object} Fault
 * @property {"key" | "address" | "model"} setting
 * @property {string} account
 * @property {string} cause
 */

// A run's error is only words. These are the runtime's own, around what the server said.
const FAILED_CALL = /(?:^|\s)([a-z-]+)\/(\S+) at (\S+): (?:HTTP \d+: )?(.*?)(?: \(((?:tried|check|the server) [^()]*)\))?$/;
const NEXT_FAILURE = /; (?=(?:step|loop) '|item \d|[\d,]+ were not started|the supervisor)/;
const NO_KEY = /^no key for ([a-z-]+)/;
const BAD_ADDRESS = /^the base URL for ([a-z-]+)/;
const BAD_KEY = /^([A-Z]+)_API_KEY holds/;
const BLOCKED = /CORS|Content-Security-Policy| redirects|plain HTTP|is not a full URL/;

/** @type {(error: Failure | null) => Fault | null} */
export function faultOf(error) {
  const message = error?.message.split(NEXT_FAILURE)[0] ?? "";
  const [, provider, model, host, said, notes = ""] = message.match(FAILED_CALL) ?? [];
  /** @type {(setting: Fault["setting"], cause: string, name?: string) => Fault} */
  const fault = (setting, cause, name = provider) => ({ setting, account: accountOf(name), cause });

  const keyless = message.match(NO_KEY)?.[1];
  if (keyless && Object.hasOwn(PROVIDERS, accountOf(keyless))) {
    const { label } = PROVIDERS[accountOf(keyless)];
    return fault("key", `This team needs your ${label} key. To try it without one, choose Rehearsal.`, keyless);
  }
  const garbled = message.match(BAD_KEY)?.[1].toLowerCase();
  if (garbled) return fault("key", "The key holds a character that no key has. Paste it again.", garbled);
  const misplaced = message.match(BAD_ADDRESS)?.[1];
  if (misplaced) return fault("address", "The address must begin with https:// or http://.", misplaced);
  if (!provider) return null;
  if (notes.includes("_KEY")) return fault("key", `${host} did not accept the key. It said: “${said}”`);
  if (notes.includes("model's name")) {
    return fault("model", `${host} has no model “${model}” at this address. It said: “${said}”`);
  }
  if (said.startsWith("cannot reach")) {
    return fault("address", `Cannot reach ${host}. Its server may be stopped, or the address may be wrong.`);
  }
  return BLOCKED.test(said) ? fault("address", explain({ message: said })) : null;
}
