// The page downloads and compiles the interpreter, because it can begin before its worker runs.

import { failure } from "./errors.js";
import files from "./files.js";

/** @typedef {{module: WebAssembly.Module, stdlib: ArrayBuffer, startup: ArrayBuffer}} Download */

/** @param {string} path relative to the site's root */
export const siteUrl = (path) => new URL(`../../${path}`, import.meta.url).href;

/**
 * @param {(fraction: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<Download>}
 */
export async function download(onProgress, signal) {
  let received = 0;

  /** @type {<T>(path: string, use: (response: Response) => Promise<T>) => Promise<T>} */
  async function watch(path, use) {
    const response = await get(path, { signal });
    // A copy is counted, since the browser keeps compiled code only for the response itself.
    const reader = /** @type {ReadableStream} */ (response.clone().body).getReader();
    const count = async () => {
      for (let part; !(part = await reader.read()).done; ) {
        onProgress((received += part.value.length) / files.downloadBytes);
      }
    };
    count().catch(() => {});
    return use(response).catch((error) => {
      throw failure("boot_failed", `cannot use ${response.url}: ${error.message}`);
    });
  }

  const [module, stdlib, startup] = await Promise.all([
    watch(`${files.pyodide}pyodide.asm.wasm`, compile),
    watch(files.stdlib, (response) => response.arrayBuffer()),
    watch(files.bundles.startup, (response) => response.arrayBuffer()),
  ]);
  return { module, stdlib, startup };
}

/** @type {(path: string, init: RequestInit) => Promise<Response>} */
export async function get(path, init) {
  const url = siteUrl(path);
  const response = await fetch(url, init).catch(() => null);
  if (response?.ok) return response;
  const cause = response ? `HTTP ${response.status}` : "no answer";
  throw failure("download_failed", `cannot download ${url} (${cause}). Reload to try again`);
}

/** @param {Response} response */
function compile(response) {
  // Browsers insist on this type, and not every host knows it.
  const headers = { "Content-Type": "application/wasm" };
  const isTyped = response.headers.get("Content-Type") === headers["Content-Type"];
  return WebAssembly.compileStreaming(isTyped ? response : new Response(response.body, { headers }));
}
