// A browser may keep this file past a new deployment, so it asks the site for the current code.

/** @type {typeof import("./mobpack.js").loadMob} */
export async function loadMob(options) {
  const url = import.meta.resolve("./site.json");
  const held = /** @type {any} */ (globalThis).mobpackFiles?.get(url); // once the page is sealed
  const site = await (held ? new Response(held) : await fetch(url, { cache: "no-cache" })).json();
  return (await import(new URL(site.runtime, import.meta.url).href)).loadMob(options);
}
