// The visitor's settings in `localStorage`, which every tab of the site shares.

import { recall, remember } from "./storage.js";

const VERSION = 2;

/** Pages that are opened from disk may share their storage. */
export const MAY_KEEP_KEYS = location.protocol !== "file:";

/** @typedef {{account: string, url: string, apiKey: string}} Login A key, with its one address. */
/** @typedef {Record<string, {url: string, lacks_secret: boolean}>} Addresses By account. */

/**
 * @typedef {object} Settings
 * @property {{mode: "local" | "team" | "one" | "rehearsal" | "replay", api: string, name: string}} choice
 * @property {Record<string, string>} urls By account, for the next run.
 * @property {boolean} keepKeys
 * @property {Login[]} logins
 * @property {Addresses} [earlier] For the runs that were stored without addresses.
 */

/** @param {string} url */
export const isSecret = (url) => /[@?]/.test(url);

/** @param {string} url */
export function tidyUrl(url) {
  return url.includes("?") ? url.trim() : url.trim().replace(/\/+$/, "");
}

/** As the runtime stores it: without a password, and with a bare "?" for a query. @param {string} url */
export function publicUrl(url) {
  const path = url.split("?")[0].replace(/\/\/[^/]*@/, "//");
  return tidyUrl(path) + (url.includes("?") ? "?" : "");
}

/** @returns {Settings} */
export function readSettings() {
  const settings = storedSettings();
  return MAY_KEEP_KEYS ? settings : { ...settings, keepKeys: false, logins: [] };
}

/** @returns {Settings} */
function storedSettings() {
  const first = recall("localStorage", "models", 1);
  if (!first) return recall("localStorage", "models", VERSION) ?? defaults();
  const settings = fromVersion1(first);
  // At once, because a tab with the older console leaves a later version alone.
  remember("localStorage", "models", settings, VERSION);
  return settings;
}

/**
 * Changes what is stored at this moment, so that no other tab's change is undone.
 * False if it could not be stored.
 * @param {(settings: Settings) => void} change
 */
export function changeSettings(change) {
  const settings = readSettings();
  change(settings);
  if (!settings.keepKeys || !MAY_KEEP_KEYS) {
    settings.logins = [];
    settings.urls = Object.fromEntries(Object.entries(settings.urls).filter(([, url]) => !isSecret(url)));
  }
  return remember("localStorage", "models", settings, VERSION);
}

/** An address that has no secret needs no login. @type {(logins: Login[], login: Login) => Login[]} */
export function withLogin(logins, login) {
  const others = logins.filter(({ account, url }) => account !== login.account || url !== login.url);
  return login.apiKey || isSecret(login.url) ? [...others, login] : others;
}

/** @returns {Settings} */
function defaults() {
  return { choice: { mode: "team", api: "openai", name: "" }, urls: {}, keepKeys: false, logins: [] };
}

/** It held one address and key for each account, and all runs used those. @param {any} stored */
function fromVersion1({ mode, api, name, keepKeys, accounts, secret }) {
  /** @type {Required<Settings>} */
  const settings = { ...defaults(), choice: { mode, api, name }, keepKeys, earlier: {} };
  for (const [account, { apiKey, baseUrl }] of Object.entries(accounts ?? {})) {
    const url = tidyUrl(baseUrl);
    const hadSecret = Boolean(apiKey || isSecret(url) || secret?.includes(account));
    settings.urls[account] = url;
    settings.logins = withLogin(settings.logins, { account, url, apiKey: apiKey.trim() });
    settings.earlier[account] = { url: publicUrl(url), lacks_secret: hadSecret };
  }
  return settings;
}
