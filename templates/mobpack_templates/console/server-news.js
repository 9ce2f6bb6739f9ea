// What changes on a server without this page's doing: others' runs, calls that wait, a restart.
// It asks now and then, since a stream would hold one of the browser's six connections.

import { NEWS_REST, POLL_MS } from "./limits.js";
// A browser never tries a failed import again, so these must not wait until the server is away.
import "./run.js";
import { isPassing, sleep } from "./ui.js";

/** @import { App } from "./app.js" */
/** @import { GatewayClient } from "./client.js" */

/** Until the app closes. @type {(app: App, client: GatewayClient, knownStart: string | null) => Promise<void>} */
export async function followServer(app, client, knownStart) {
  while (!app.closed) {
    const began = performance.now();
    try {
      await app.catchUp();
      await readServedMob(app, client);
      if (client.serverStart !== knownStart || client.wasDenied) {
        const start = client.serverStart;
        client.wasDenied = false;
        const [pack, caller] = await Promise.all([client.rpc("pack/info"), client.rpc("initialize")]);
        await app.takeFacts(pack, caller);
        knownStart = start;
      }
      app.outage = null;
    } catch (error) {
      app.outage = /** @type {Failure} */ (error);
    }
    app.screen.redraw();
    const rest = app.outage && isPassing(app.outage) ? 0 : (performance.now() - began) * NEWS_REST;
    await sleep(Math.min(Math.max(POLL_MS, rest), POLL_MS * NEWS_REST));
  }
}

/** Its members work outside any run, so no run would show that they wait. @type {(app: App, client: GatewayClient) => Promise<void>} */
async function readServedMob(app, client) {
  const mob_id = app.pack.served?.mob_id;
  if (mob_id === undefined || !app.may("approval/list")) return;
  try {
    const { approvals } = await client.rpc("approval/list", { mob_id });
    const { questions } = await client.rpc("question/list", { mob_id });
    app.servedMobState = approvals.length ? "waiting" : questions.length ? "asking" : null;
  } catch (error) {
    if (isPassing(/** @type {Failure} */ (error))) throw error;
    app.servedMobState = null; // the server has another mob by now, or the grant has narrowed
  }
}
