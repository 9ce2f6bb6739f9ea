// `loadMob` of a sealed site. It downloads all that a team could come to need, since even the time
// of a request would tell the site something. Then it gives the page a policy that names no address
// at all, and only then starts the runtime, whose workers inherit that policy.

/** @import * as api from "../js/mobpack.js" */
/** @typedef {(fraction: number, label: string) => void} Report */

// A page's policies all apply, so this one only takes away, and none can be lifted.
const NO_NETWORK = "default-src blob: data: 'unsafe-inline' 'wasm-unsafe-eval'";
const SEALING_SHARE = 0.9;
const PIECES_AT_ONCE = 16;
const ROOT = new URL("../../", import.meta.url).href;

/** @type {Promise<typeof import("../js/load.js")> | null} */
let sealing = null;

/** @type {typeof api.loadMob} */
export async function loadMob(options = {}) {
  const { onProgress, signal } = options;
  signal?.throwIfAborted();
  sealing ??= seal(options).catch((error) => {
    sealing = null;
    throw error;
  });
  const runtime = await sealing;
  /** @param {api.Progress} progress */
  const afterSealing = (progress) => {
    if (progress.stage === "download") return;
    onProgress?.({ ...progress, fraction: 1 - (1 - progress.fraction) * (1 - SEALING_SHARE) });
  };
  return runtime.loadMob({ ...options, onProgress: afterSealing });
}

/** @param {api.LoadOptions} options */
async function seal({ onProgress, confirmDownload, signal }) {
  const described = await download("site.json", { cache: "no-cache", signal });
  const site = JSON.parse(await described.text());
  if (!site.seal) throw failure("newer_format", "this site was updated; reload the page");
  const model = await modelOf(site);
  if (model && model.heldBytes < model.bytes && confirmDownload) {
    onProgress?.({ stage: "download", fraction: 0, label: "Waiting for you to start the download" });
    await confirmDownload(model);
  }
  signal?.throwIfAborted();

  /** @type {Record<string, number>} */
  const sizes = site.seal.files;
  const total = Object.values(sizes).reduce((sum, size) => sum + size, model?.bytes ?? 0);
  const held = new Map([[`${ROOT}site.json`, described]]);
  let received = 0;
  let most = 0;
  const report = () => {
    most = Math.max(most, received + (model?.heldBytes ?? 0));
    const label = `Getting all that the team needs: ${megabytes(most)} of ${megabytes(total)} MB`;
    onProgress?.({ stage: "download", fraction: (SEALING_SHARE * most) / total, label });
  };
  /** @param {string} path */
  const hold = async (path) => {
    held.set(ROOT + path, await (path.endsWith("/pieces.json") ? joinedPack(path, signal) : download(path, { signal })));
    received += sizes[path];
    report();
  };
  model?.addEventListener("change", report);
  try {
    await Promise.all([model?.download(), ...Object.keys(sizes).map(hold), ...site.seal.modules.map(preload)]);
  } finally {
    model?.removeEventListener("change", report);
  }
  // The copy for offline use is made first, since that takes the network too.
  const { keepOffline } = await import(new URL("offline.js", ROOT + site.seal.runtime).href);
  await keepOffline().catch(() => {});
  signal?.throwIfAborted();
  // A console asks for its style sheets as it is made.
  if (document.querySelector("mob-console")) await import(ROOT + site.console);

  const policy = document.createElement("meta");
  policy.httpEquiv = "Content-Security-Policy";
  policy.content = NO_NETWORK;
  document.head.append(policy);
  document.documentElement.dataset.mobpackSealed = "";
  Object.assign(globalThis, { mobpackFiles: held });
  return import(ROOT + site.seal.runtime);
}

/** Null if there is none that this browser can run. @param {any} site */
async function modelOf(site) {
  if (!site.model) return null;
  /** @type {typeof import("../local_model/engine.js")} */
  const { openModel } = await import(ROOT + site.model.script);
  const model = await openModel(site.model, ROOT);
  return model.obstacle ? null : model;
}

/** @type {(path: string, init: RequestInit) => Promise<Blob>} */
async function download(path, init) {
  let cause = "no answer";
  try {
    const response = await fetch(ROOT + path, init);
    // Without the host's type, which the runtime would take for that of a file that it must inflate.
    if (response.ok) return (await response.blob()).slice();
    cause = `HTTP ${response.status}`;
  } catch {
    init.signal?.throwIfAborted();
  }
  throw failure("download_failed", `cannot download ${ROOT}${path} (${cause}). Reload to try again`);
}

/** The pack whose pieces are listed at `path`. @type {(path: string, signal?: AbortSignal) => Promise<Blob>} */
async function joinedPack(path, signal) {
  /** @type {[name: string, size: number][]} */
  const pieces = JSON.parse(await (await download(path, { signal })).text()).pieces;
  /** @type {Blob[]} */
  const blobs = [];
  const waiting = pieces.entries();
  const takePieces = async () => {
    for (const [number, [name]] of waiting) {
      const file = `static/pieces/${name}.bin`;
      // However old a cached copy is, if it is right: many hosts call every file new after a deployment.
      const cached = await download(file, { signal, cache: "force-cache" }).catch(() => null);
      blobs[number] = cached && (await hashOf(cached)).startsWith(name) ? cached : await download(file, { signal, cache: "reload" });
    }
  };
  await Promise.all(Array.from({ length: PIECES_AT_ONCE }, takePieces));
  return new Blob(blobs);
}

/** @param {Blob} blob */
async function hashOf(blob) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer()));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A later `import` of it then makes no request. @param {string} path */
function preload(path) {
  const link = Object.assign(document.createElement("link"), { rel: "modulepreload", href: ROOT + path });
  document.head.append(link);
  return new Promise((loaded, failed) => {
    link.onload = loaded;
    link.onerror = () => failed(failure("download_failed", `cannot download ${link.href}. Reload to try again`));
  });
}

/** @param {number} bytes */
const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en");

/** The runtime's own modules must not run before the page holds its files. @type {(code: string, message: string) => Error} */
function failure(code, message) {
  return Object.assign(new Error(message), { name: "MobpackError", code, facts: {} });
}
