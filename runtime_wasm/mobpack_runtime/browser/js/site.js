// The way to a site's files. A page that is one file, or sealed, holds them all, under the same names.

import { failure } from "./errors.js";

/** A file's name, which is its address unless the page is one file. @param {string} path */
export const siteUrl = (path) => new URL(path, new URL("../../", import.meta.url)).href;

/** @type {Map<string, Blob> | undefined} By name, in such a page. */
export const held = /** @type {any} */ (globalThis).mobpackFiles;

/** @type {(path: string, init?: RequestInit) => Promise<Response>} */
export async function get(path, init) {
  const url = siteUrl(path);
  const blob = held?.get(url);
  if (blob?.type === "application/gzip") return new Response(blob.stream().pipeThrough(new DecompressionStream("gzip")));
  if (blob) return new Response(blob);
  const response = await fetch(url, init).catch(() => null);
  if (response?.ok) return response;
  const cause = response ? `HTTP ${response.status}` : "no answer";
  throw failure("download_failed", `cannot download ${url} (${cause}). Reload to try again`);
}

/** A file as a worker can take it, which on disk cannot use the page's blob URLs. @param {string} path */
export async function sourceOf(path) {
  return held ? (await get(path)).blob() : siteUrl(path);
}

// A page that was opened from disk can start only a classic worker. Pyodide refuses one that has
// `importScripts`, and Chromium keeps compiled code only for what a worker imports dynamically.
const WORKER = `
  delete WorkerGlobalScope.prototype.importScripts;
  const early = [];
  const load = (source) => import(source instanceof Blob ? URL.createObjectURL(source.slice(0, source.size, "text/javascript")) : source);
  onmessage = async (event) => {
    if (!event.data.scripts) return early.push(event);
    try {
      const [first, ...others] = await Promise.all(event.data.scripts.map(load));
      first.serve(...others);
    } catch (error) {
      return setTimeout(() => { throw new Error(error.message + "; check that the site was copied whole"); });
    }
    for (const held of early.splice(0)) onmessage(held);
  };`;

/**
 * Starts a worker that calls `serve` of the first script with the others. It comes from a blob,
 * and so is bound by the policy of `owner`.
 *
 * @param {Window & typeof globalThis} owner
 * @param {string} name
 * @param {string[]} scripts
 */
export function startWorker(owner, name, scripts) {
  const url = owner.URL.createObjectURL(new owner.Blob([WORKER], { type: "text/javascript" }));
  const worker = new owner.Worker(url, { name });
  for (const type of ["message", "error"]) worker.addEventListener(type, () => URL.revokeObjectURL(url), { once: true });
  Promise.all(scripts.map(sourceOf)).then(
    (sources) => worker.postMessage({ scripts: sources }),
    (error) => worker.dispatchEvent(new ErrorEvent("error", { message: error.message })),
  );
  return worker;
}
