// A site's service worker: keeps one edition of the site, whole, for when there is no network.
//
// The host always has the first word, so a new deployment shows at once. This answers only for the
// files that the build lists, and leaves every other request to the browser.

/**
 * @typedef {object} Edition
 * @property {string} name which its page holds too
 * @property {Record<string, string>} files the SHA-256 of each path, as Base64
 * @property {number} bytes
 */

/** @type {Edition} */
const edition = /** @type {any} */ ("EDITION");

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const ROOT = new URL(".", location.href).href;
const CACHE = `mobpack-offline:${ROOT}`;
const PAGE = "index.html";
const FILES_AT_ONCE = 4;
const ROOM_FACTOR = 4; // runs need the room more

const urls = new Map([PAGE, ...Object.keys(edition.files)].map((path) => [new URL(path, ROOT).href, path]));

/** @type {Map<string, "host" | "copy">} Where each page came from, and so must the rest of it. */
const sources = new Map();

// Until all of this edition is here, the worker of the last one stays, with its own files.
worker.addEventListener("install", (event) => event.waitUntil(fill().then(() => worker.skipWaiting())));
worker.addEventListener("activate", (event) => event.waitUntil(dropOthers().then(() => worker.clients.claim())));
// From each visit, in case the copy was cleared.
worker.addEventListener("message", (event) => event.waitUntil(fill().catch(() => {})));

worker.addEventListener("fetch", (event) => {
  const { request } = event;
  if (request.method !== "GET") return;
  if (request.mode === "navigate") {
    if ([ROOT, ROOT + PAGE].includes(request.url.replace(/[?#].*/, ""))) event.respondWith(answerPage(event));
    return;
  }
  const path = urls.get(request.url);
  if (path) event.respondWith(answerFile(event, path));
});

/** @param {FetchEvent} event */
async function answerPage({ request, resultingClientId }) {
  try {
    // A page from the browser's own cache might be of any edition.
    const response = await fetch(request, { cache: "no-cache" });
    sources.set(resultingClientId, "host");
    return response;
  } catch {
    sources.set(resultingClientId, "copy");
    return (await copyOf(PAGE)) ?? Response.error();
  }
}

/** @type {(event: FetchEvent, path: string) => Promise<Response>} */
async function answerFile({ request, clientId }, path) {
  if (isNamedByContent(path)) return (await copyOf(path)) ?? fetch(request);
  const source = sources.get(clientId);
  if (source === "host") return fetch(request);
  const fresh = source === "copy" ? null : await fetch(request).catch(() => null);
  return fresh ?? (await copyOf(path)) ?? Response.error();
}

/** @param {string} path */
function isNamedByContent(path) {
  return path.startsWith("static/");
}

/** @param {string} path */
function keyOf(path) {
  return new URL(isNamedByContent(path) ? path : `${path}?${edition.name}`, ROOT).href;
}

/** @param {string} path */
function copyOf(path) {
  return caches.match(keyOf(path), { cacheName: CACHE, ignoreVary: true }).catch(() => undefined);
}

/** Fails if the host has not got all of this edition, as in the middle of a deployment. */
async function fill() {
  const cache = await caches.open(CACHE);
  const kept = new Set((await cache.keys()).map((request) => request.url));
  const missing = [...urls.values()].filter((path) => !kept.has(keyOf(path)));
  if (!missing.length) return;
  const { quota = 0, usage = 0 } = await navigator.storage.estimate();
  if (quota - usage < edition.bytes * ROOM_FACTOR) throw new Error("there is no room for a copy of the site");
  const waiting = missing.values();
  const takeFiles = async () => {
    for (const path of waiting) await cache.put(keyOf(path), await (path === PAGE ? downloadPage() : download(path)));
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, takeFiles));
}

/** @param {string} path */
async function download(path) {
  const url = new URL(path, ROOT);
  const integrity = `sha256-${edition.files[path]}`;
  return fetch(url, { integrity, cache: "force-cache" }).catch(() => fetch(url, { integrity, cache: "reload" }));
}

/** Some hosts add to a page, so it has no fixed hash. Some redirect to it, which a copy must not. */
async function downloadPage() {
  const response = await fetch(ROOT + PAGE, { cache: "no-cache" });
  const page = await response.text();
  if (!page.includes(edition.name)) throw new Error("the host has the page of another edition");
  return new Response(page, { headers: response.headers });
}

async function dropOthers() {
  const cache = await caches.open(CACHE);
  const wanted = new Set([...urls.values()].map(keyOf));
  for (const request of await cache.keys()) {
    if (!wanted.has(request.url)) await cache.delete(request);
  }
}
