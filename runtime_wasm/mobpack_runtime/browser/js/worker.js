// The worker: boots Python, then carries frames between it and the page.

/**
 * @param {typeof import("./python.js")} runtime
 * @param {{loadPyodide: (options: object) => Promise<any>}} loader
 * @param {{default: unknown}} interpreter
 */
export function serve({ startPython }, loader, interpreter) {
  /** @type {(error: any) => void} */
  const die = (error) => postMessage({ kind: "died", text: String(error?.message ?? error) });
  /** @type {PromiseWithResolvers<Awaited<ReturnType<typeof startPython>>>} */
  const { promise: python, resolve: started } = Promise.withResolvers();

  // The browser readies its storage while Python starts. A refusal is reported from there.
  (async () => indexedDB.databases())().catch(() => {});

  onmessage = async ({ data }) => {
    if (data.boot) {
      // The page waits for this lock, and so learns of a death that fires no event.
      navigator.locks
        .request(data.boot.lock, () => new Promise(() => postMessage({ kind: "locked" })))
        .catch(() => {}); // refused along with storage, which is reported
      boot(data.boot, startPython, loader.loadPyodide, interpreter.default, die).then(started, die);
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
 * @param {import("./download.js").Download & {abi: string, symbols: string[], bundles: Record<string, string>, held?: Map<string, Blob>}} files
 * @param {typeof import("./python.js").startPython} startPython
 * @param {(options: object) => Promise<any>} loadPyodide
 * @param {unknown} createPyodideModule
 * @param {(error: unknown) => void} die
 */
async function boot(files, startPython, loadPyodide, createPyodideModule, die) {
  // Pyodide cannot be handed files that are here already, so answer its two requests for them.
  const realFetch = files.held ? fetchFrom(files.held, fetch) : fetch;
  const realInstantiate = WebAssembly.instantiateStreaming;
  const indexURL = "mobpack://pyodide/";
  globalThis.fetch = async (url, init) =>
    String(url).startsWith(indexURL) ? new Response(files.stdlib) : realFetch(url, init);
  WebAssembly.instantiateStreaming = async (_, imports) => {
    const instance = instantiate(files.module, imports, files.symbols);
    instance.catch(die); // Pyodide would only log this, and hang
    return { module: files.module, instance: await instance };
  };
  try {
    return await startPython({
      loadPyodide,
      pyodideOptions: { indexURL, createPyodideModule },
      abi: files.abi,
      startup: new Uint8Array(files.startup),
      fetchBundle: (name) => (files.held ? readNow(name, files.held.get(files.bundles[name])) : fetchNow(files.bundles[name])),
      post: (kind, id, text, blob) => postMessage({ kind, id, text, blob }),
      onFatal: die,
    });
  } finally {
    [globalThis.fetch, WebAssembly.instantiateStreaming] = [realFetch, realInstantiate];
  }
}

/**
 * Emscripten prepares every function of the interpreter for dynamic linking, and compiles a wrapper
 * for each of WebGL's. That took a sixth of a start, so it sees only those that are of use here.
 *
 * @param {WebAssembly.Module} module
 * @param {any} imports
 * @param {string[]} symbols
 */
async function instantiate(module, imports, symbols) {
  const nowhere = new WebAssembly.Global({ value: "i32", mutable: true }, 0);
  /** @type {(_: unknown, name: string) => unknown} */
  const get = (_, name) => (name.startsWith("emscripten_gl") ? nowhere : imports["GOT.func"][name]);
  const { exports } = await WebAssembly.instantiate(module, { ...imports, "GOT.func": new Proxy({}, { get }) });
  const needed = new Set(symbols);
  const kept = Object.entries(exports).filter(([name, value]) => typeof value !== "function" || needed.has(name));
  return { exports: Object.fromEntries(kept) };
}

/** @type {(held: Map<string, Blob>, network: typeof fetch) => typeof fetch} */
function fetchFrom(held, network) {
  return async (url, init) => (held.has(String(url)) ? new Response(held.get(String(url))) : network(url, init));
}

/** @type {(name: string, bundle?: Blob) => Uint8Array} */
function readNow(name, bundle) {
  if (!bundle) throw new Error(`its own team needs no "${name}" bundle. Build a page for this pack`);
  return new Uint8Array(new (/** @type {any} */ (globalThis).FileReaderSync)().readAsArrayBuffer(bundle));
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
