// Removing every run, and what else a site has stored in the browser.

import { SITE_URL, forgetSite } from "./storage.js";

/**
 * A server keeps the runs whose members it still needs. Returns how many those are.
 * @type {(client: Client, runs: Run[]) => Promise<number>}
 */
export async function removeRuns(client, runs) {
  for (const { run_id, ended_at, status } of runs) {
    if (!ended_at && status !== "damaged") await client.rpc("run/cancel", { run_id });
  }
  let doomed = runs;
  while (doomed.length) {
    try {
      await client.rpc("run/rm", { run_ids: doomed.map((run) => run.run_id) });
      break;
    } catch (error) {
      const { code, facts } = /** @type {Failure} */ (error);
      const others = doomed.filter((run) => run.mob_id !== facts?.mob_id);
      if (code !== "shared_mob" || others.length === doomed.length) throw error;
      doomed = others;
    }
  }
  return runs.length - doomed.length;
}

/** @param {Mob} mob */
export async function eraseSite(mob) {
  await removeRuns(mob, await mob.runs());
  // What is left has a name or a schedule, and goes only with its mob.
  const { mobs } = await mob.rpc("mob/list_stored");
  const left = [...mobs, ...(await mob.runs())].map(({ mob_id }) => mob_id.split("/")[0]);
  for (const mob_id of new Set(left)) await mob.rpc("mob/destroy", { mob_id });
  await mob.rpc("site/drop_packs");
  forgetSite();
  // A browser that allows no storage has none to clear.
  await eraseDownloads().catch(() => {});
}

async function eraseDownloads() {
  const registration = await navigator.serviceWorker?.getRegistration(SITE_URL);
  const worker = registration?.active ?? registration?.installing;
  // Any other is the host page's.
  if (worker?.scriptURL.startsWith(`${SITE_URL}mobpack-offline.js`)) await registration?.unregister();
  for (const name of await caches.keys()) {
    if (name.startsWith("mobpack") && name.endsWith(`:${SITE_URL}`)) await caches.delete(name);
  }
}
