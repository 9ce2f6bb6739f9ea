// Web Storage, which a browser may refuse. The console works without it.

const SITE = new URL("../../", import.meta.url).pathname;

/** @typedef {"localStorage" | "sessionStorage"} Area */

/** @type {(area: Area, name: string) => {version: number, value: any} | null} */
const read = (area, name) => JSON.parse(window[area].getItem(`mobpack:${SITE}:${name}`) ?? "null");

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
    window[area].setItem(`mobpack:${SITE}:${name}`, JSON.stringify({ version, value }));
    return true;
  } catch {
    return false;
  }
}
