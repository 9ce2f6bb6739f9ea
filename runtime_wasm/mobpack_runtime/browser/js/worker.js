// The worker: boots Python, then carries frames between it and the page.

import { startPython } from "./python.js";

/** @param {string} folder Pyodide's */
export function serve(folder) {
  /** @type {(error: any) => void} */
  const die = (error) => postMessage({ kind: "died", text: String(error?.message ?? error) });
  /** @type {PromiseWithResolvers<Awaited<ReturnType<typeof startPython>>>} */
  const { promise: python, resolve: started } = Promise.withResolvers();

  // Chromium keeps no compiled code for what a worker imports statically.
  const scripts = Promise.all([import(`${folder}pyodide.js`), import(`${folder}pyodide.asm.js`)]);
  scripts.catch((error) => die(`${error.message}; check that the site was copied whole`));

  // The browser readies its storage while Python starts. A refusal is reported from there.
  (async () => indexedDB.databases())().catch(() => {});

  onmessage = async ({ data }) => {
    if (data.boot) {
      // The page waits for this lock, and so learns of a death that fires no event.
      navigator.locks
        .request(data.boot.lock, () => new Promise(() => postMessage({ kind: "locked" })))
        .catch(() => {}); // refused along with storage, which is reported
      const [loader, interpreter] = await scripts;
      boot(data.boot, loader.loadPyodide, interpreter.default, die).then(started, die);
      python.then(() => postMessage({ kind: "booted" }));
      return;
    }
    // Asked for here, so that it arrives while Python starts. Python handles a failure.
    const first = data.url && fetch(data.url, { headers: { Range: data.range } });
    first?.catch(() => {});
    (await python).receive(data.kind, data.id, data.text, first ?? data.sent);
  };
}

/**
 * @param {import("./download.js").Download & {abi: string, bundles: Record<string, string>}} files
 * @param {(options: object) => Promise<any>} loadPyodide
 * @param {unknown} createPyodideModule
 * @param {(error: unknown) => void} die
 */
async function boot(files, loadPyodide, createPyodideModule, die) {
  // Pyodide cannot be handed files that are here already, so answer its two requests for them.
  const [realFetch, realInstantiate] = [fetch, WebAssembly.instantiateStreaming];
  const indexURL = "mobpack://pyodide/";
  globalThis.fetch = async (url, init) =>
    String(url).startsWith(indexURL) ? new Response(files.stdlib) : realFetch(url, init);
  WebAssembly.instantiateStreaming = async (_, imports) => {
    const instance = WebAssembly.instantiate(files.module, imports);
    instance.catch(die); // Pyodide would only log this, and hang
    return { module: files.module, instance: await instance };
  };
  try {
    return await startPython({
      loadPyodide,
      pyodideOptions: { indexURL, createPyodideModule },
      abi: files.abi,
      startup: new Uint8Array(files.startup),
      fetchBundle: (name) => fetchNow(files.bundles[name]),
      post: (kind, id, text, blob) => postMessage({ kind, id, text, blob }),
      onFatal: die,
    });
  } finally {
    [globalThis.fetch, WebAssembly.instantiateStreaming] = [realFetch, realInstantiate];
  }
}

/** An import cannot wait for a promise. @param {string} url */
function fetchNow(url) {
  const request = new XMLHttpRequest();
  request.open("GET", url, false);
  request.responseType = "arraybuffer";
  request.send();
  if (request.status !== 200) {
    throw new Error(`${url} gave HTTP ${request.status}. If the site was updated, reload the page`);
  }
  return new Uint8Array(request.response);
}
