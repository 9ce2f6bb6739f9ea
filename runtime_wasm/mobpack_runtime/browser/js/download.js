// The page downloads and compiles the interpreter, because it can begin before its worker runs.

import { failure } from "./errors.js";
import files from "./files.js";
import { get, held, siteUrl } from "./site.js";

const ROOM_FACTOR = 10;

/** @typedef {{module: WebAssembly.Module, stdlib: ArrayBuffer, startup: ArrayBuffer}} Download */

/**
 * `keep` stores the files for the next visit, where no service worker does. The browser's own cache
 * holds them compressed, and on many hosts asks again whether they changed, which their names
 * already answer.
 *
 * @param {(fraction: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<{files: Download, keep: () => Promise<void>}>}
 */
export async function download(onProgress, signal) {
  const cacheName = `mobpack:${siteUrl("")}`;
  const paths = [`${files.pyodide}pyodide.asm.wasm`, files.stdlib, files.bundles.startup];
  /** @type {Map<string, Response>} */
  const fresh = new Map();
  let received = 0;

  /** @param {Response} response */
  async function count(response) {
    const reader = /** @type {ReadableStream} */ (response.body).getReader();
    for (let part; !(part = await reader.read()).done; ) {
      onProgress((received += part.value.length) / files.downloadBytes);
    }
  }

  /** @type {<T>(path: string, use: (response: Response) => Promise<T>) => Promise<T>} */
  async function load(path, use) {
    let response = await (held ? get(path) : caches.match(siteUrl(path), { ignoreVary: true }).catch(() => undefined));
    if (!response) {
      response = await get(path, { signal });
      fresh.set(path, response.clone());
      count(response.clone()).catch(() => {});
    }
    return use(response).catch((error) => {
      throw failure("boot_failed", `cannot use ${siteUrl(path)}: ${error.message}`);
    });
  }

  async function keep() {
    if (!fresh.size) return;
    const cache = await caches.open(cacheName);
    for (const { url } of await cache.keys()) {
      if (!paths.map(siteUrl).includes(url)) await cache.delete(url);
    }
    // Runs need the room more.
    const { quota = 0, usage = 0 } = await navigator.storage.estimate();
    if (quota - usage < files.downloadBytes * ROOM_FACTOR) return;
    for (const [path, response] of fresh) await cache.put(siteUrl(path), response);
  }

  const [module, stdlib, startup] = await Promise.all([
    load(paths[0], compile),
    load(paths[1], (response) => response.arrayBuffer()),
    load(paths[2], (response) => response.arrayBuffer()),
  ]);
  return { files: { module, stdlib, startup }, keep };
}

/** @param {Response} response */
function compile(response) {
  // Browsers insist on this type, and not every host knows it.
  const headers = { "Content-Type": "application/wasm" };
  const isTyped = response.headers.get("Content-Type") === headers["Content-Type"];
  return WebAssembly.compileStreaming(isTyped ? response : new Response(response.body, { headers }));
}
