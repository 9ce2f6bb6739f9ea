// A browser may keep this file past a new deployment, so it asks the site for the current code.

/** @type {typeof import("./mobpack.js").loadMob} */
export async function loadMob(options) {
  const site = await (await fetch(import.meta.resolve("./site.json"), { cache: "no-cache" })).json();
  return (await import(new URL(site.runtime, import.meta.url).href)).loadMob(options);
}
