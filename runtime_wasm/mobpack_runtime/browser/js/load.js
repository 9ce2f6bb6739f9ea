// `loadMob`: starts the downloads, the worker and the pack's check side by side.

import { Channel } from "./channel.js";
import { download } from "./download.js";
import { failure } from "./errors.js";
import { parse } from "./json.js";
import { Mob, packArgument } from "./mob.js";
import { keepOffline } from "./offline.js";
import { get, held, siteUrl, sourceOf } from "./site.js";

const DOWNLOAD_SHARE = 0.8;

/** @type {typeof import("./mobpack.js").loadMob} */
export async function loadMob(options = {}) {
  const { signal, onProgress, pack, tools = [], store = `mobpack:${siteUrl("")}` } = options;
  signal?.throwIfAborted();
  checkBrowser();
  const idle = tools.find((tool) => typeof tool.run !== "function");
  if (idle) throw failure("invalid_params", `the tool ${idle.name} has no run function`);

  let reported = -1;
  /** @type {(stage: import("./mobpack.js").Progress["stage"], fraction: number, label: string) => void} */
  const report = (stage, fraction, label) => {
    if (fraction - reported < 0.01) return;
    reported = fraction;
    onProgress?.({ stage, fraction, label });
  };
  /** @param {number} share */
  const downloaded = (share) => report("download", share * DOWNLOAD_SHARE, "Downloading Python");

  const channel = new Channel(() => report("verify", 0.95, "Checking the pack"));
  const abort = () => channel.close();
  signal?.addEventListener("abort", abort);
  try {
    const booting = download(downloaded, channel.ended).then(({ files, keep }) => {
      channel.boot(files);
      report("start", DOWNLOAD_SHARE + 0.02, "Starting Python");
      return keep;
    });
    const reading = get("site.json", { cache: "no-cache", signal: channel.ended })
      .then((response) => response.text())
      .then(parse);
    const opening = reading.then(
      async (site) => {
        // Into the browser's cache, where the import that needs them will find them.
        for (const path of site.prefetch) get(path, {}).then((found) => found.blob(), () => {});
        const described = tools.map(({ run, ...description }) => description);
        const params = { site, root: siteUrl(""), own: !pack, store: store || null, tools: described };
        const source = packArgument(pack ?? (await sourceOf(site.pack)));
        return channel.call("site/open", { ...params, url: source.url }, source);
      },
    );
    downloaded(0);
    const [site, opened, keep] = await Promise.all([reading, opening, booting]);
    const mob = new Mob(channel, opened, tools);
    if (site.model) {
      const { openModel } = await import(siteUrl(site.model.script));
      const model = await openModel(site.model, siteUrl(""));
      model.serve(channel);
      mob.localModel = model;
    }
    await mob.configure(options);
    report("ready", 1, "Ready");
    // Only files that have booted. A proxy's site is of no use without its server.
    if (!held) (site.proxy ? keep() : keepOffline().catch(keep)).catch(() => {});
    return mob;
  } catch (error) {
    const cause = channel.ended.aborted ? channel.ended.reason : error;
    channel.close();
    throw signal?.aborted ? signal.reason : cause;
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

function checkBrowser() {
  if (!isSecureContext) {
    throw failure("insecure_page", "a pack can be checked only on an https:// or localhost page");
  }
  if (!globalThis.WebAssembly || !Promise.withResolvers || !navigator.locks || !("rawJSON" in JSON)) {
    throw failure("old_browser", "this browser lacks WebAssembly or Web Locks, or is too old");
  }
}
