// Web Storage, which a browser may refuse. The console works without it.

const VERSION = 1;
const SITE = new URL("../../", import.meta.url).pathname;

/** @typedef {"localStorage" | "sessionStorage"} Area */

/** @type {(area: Area, name: string) => {version: number, value: any} | null} */
const read = (area, name) => JSON.parse(window[area].getItem(`mobpack:${SITE}:${name}`) ?? "null");

/** @type {(area: Area, name: string) => any} */
export function recall(area, name) {
  try {
    const stored = read(area, name);
    return stored?.version === VERSION ? stored.value : null;
  } catch {
    return null;
  }
}

/**
 * False if the browser refused, or a newer console has stored its own there.
 * @type {(area: Area, name: string, value: unknown) => boolean}
 */
export function remember(area, name, value) {
  try {
    if ((read(area, name)?.version ?? 0) > VERSION) return false;
    window[area].setItem(`mobpack:${SITE}:${name}`, JSON.stringify({ version: VERSION, value }));
    return true;
  } catch {
    return false;
  }
}
