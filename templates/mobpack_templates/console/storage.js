// Web Storage, which a browser may refuse. The console works without it.

export const SITE_URL = new URL("../../", import.meta.url).href;
export const SITE_PREFIX = `mobpack:${new URL(SITE_URL).pathname}:`;

/** @typedef {"localStorage" | "sessionStorage"} Area */

/** @type {(area: Area, name: string) => {version: number, value: any} | null} */
const read = (area, name) => JSON.parse(window[area].getItem(SITE_PREFIX + name) ?? "null");

/** @type {(area: Area, name: string, version?: number) => any} */
export function recall(area, name, version = 1) {
  try {
    const stored = read(area, name);
    return stored?.version === version ? stored.value : null;
  } catch {
    return null;
  }
}

/**
 * False if the browser refused, or a newer console has stored its own there.
 * @type {(area: Area, name: string, value: unknown, version?: number) => boolean}
 */
export function remember(area, name, value, version = 1) {
  try {
    if ((read(area, name)?.version ?? 0) > version) return false;
    window[area].setItem(SITE_PREFIX + name, JSON.stringify({ version, value }));
    return true;
  } catch {
    return false;
  }
}

/** @type {(area: Area, isDoomed: (name: string) => boolean) => void} */
export function forgetEach(area, isDoomed) {
  try {
    for (const key of Object.keys(window[area])) {
      if (key.startsWith(SITE_PREFIX) && isDoomed(key.slice(SITE_PREFIX.length))) window[area].removeItem(key);
    }
  } catch {
    // Then nothing was stored.
  }
}

/** @type {(area: Area, name: string) => void} */
export const forget = (area, name) => forgetEach(area, (stored) => stored === name);

export function forgetSite() {
  forgetEach("localStorage", () => true);
  forgetEach("sessionStorage", () => true);
}
