// A second worker, for a pack's Python tools. It boots a Python of its own and carries lines to it.

// It shares the page's origin, so these would lead to the journal, or to a scope that has them.
const WITHHELD = [
  ...["indexedDB", "caches", "cookieStore", "storage", "storageBuckets", "locks", "serviceWorker"],
  ...["webkitRequestFileSystem", "webkitRequestFileSystemSync"],
  ...["webkitResolveLocalFileSystemURL", "webkitResolveLocalFileSystemSyncURL"],
  ...["Worker", "SharedWorker", "BroadcastChannel", "Notification"],
];

/**
 * @typedef {object} Start
 * @property {string} root the site's URL
 * @property {{folder: string, pyodide: string, abi: string, packages: object}} site
 * @property {[string, Uint8Array][]} files the pack's
 * @property {[string, Blob][]} inputs the run's, by their names in `in/`
 * @property {unknown[]} server arguments for `Server`
 * @property {number} outputChars of what one call prints, how much goes to the console
 */

/**
 * @param {{loadPyodide: (options: object) => Promise<any>}} loader
 * @param {{default: unknown}} interpreter
 */
export function serve({ loadPyodide }, { default: createPyodideModule }) {
  for (const owner of [globalThis, navigator]) {
    for (let link = owner; link; link = Object.getPrototypeOf(link)) {
      for (const name of WITHHELD) Reflect.deleteProperty(link, name);
    }
  }
  addEventListener("error", die);

  let printed = 0;
  /** @type {Promise<any>} */
  let answerer;
  onmessage = async ({ data }) => {
    try {
      if (data instanceof Map) return answerFrom(data);
      if (typeof data !== "string") {
        /** @param {string} line */
        const print = (line) => (printed += line.length + 1) <= data.outputChars && console.log(line);
        await (answerer = boot(data, loadPyodide, { createPyodideModule, stdout: print, stderr: print }));
        return;
      }
      const answer = await answerer;
      printed = 0;
      // Where the browser can suspend WebAssembly, a plain function may call `asyncio.run`.
      postMessage(await ("Suspending" in WebAssembly ? answer.callPromising(data) : answer(data)));
    } catch (error) {
      die(error);
    }
  };
}

/**
 * The worker's policy does not name the site, so the page has fetched its files, and checked them.
 * @param {Map<string, ArrayBuffer>} downloads
 */
function answerFrom(downloads) {
  const realFetch = fetch;
  globalThis.fetch = async (url, init) => {
    const bytes = downloads.get(String(url));
    downloads.delete(String(url));
    return bytes ? new Response(bytes) : realFetch(url, init);
  };
}

/** @param {any} error */
function die(error) {
  postMessage({ died: String(error?.message ?? error) });
}

/** @type {(start: Start, loadPyodide: (options: object) => Promise<any>, options: object) => Promise<any>} */
async function boot({ root, site, files, inputs, server }, loadPyodide, options) {
  // Not every host knows WebAssembly's type, and on a failure Pyodide would only log and hang.
  WebAssembly.instantiateStreaming = (response, imports) => {
    const made = bytesOf(response).then((bytes) => WebAssembly.instantiate(bytes, imports));
    made.catch(die);
    return made;
  };
  const [pyodide, zones] = await Promise.all([
    loadPyodide({
      ...options,
      indexURL: root + site.pyodide,
      stdLibURL: `${root}${site.folder}python_stdlib.zip`,
      packageBaseUrl: root,
      lockFileContents: { info: { abi_version: site.abi }, packages: site.packages },
    }),
    bytesOf(fetch(`${root}${site.folder}zones.zip`)),
  ]);
  pyodide._api.on_fatal = die;

  /** @type {string[]} */
  const problems = [];
  const callbacks = { messageCallback() {}, errorCallback: problems.push.bind(problems) };
  await pyodide.loadPackage(Object.keys(site.packages), callbacks);
  if (problems.length) throw new Error(problems.join(" "));

  const { FS, PATH } = pyodide;
  for (const [path, bytes] of files) {
    FS.mkdirTree(PATH.dirname(`/pack/${path}`));
    FS.writeFile(`/pack/${path}`, bytes, { canOwn: true });
  }
  FS.mkdirTree("/pack/in");
  if (inputs.length) {
    const blobs = inputs.map(([name, data]) => ({ name, data }));
    FS.mount(FS.filesystems.WORKERFS, { blobs }, "/pack/in");
    for (const [name] of inputs) FS.chmod(`/pack/in/${name}`, 0o444);
  }
  FS.chmod("/pack/in", 0o555);
  FS.writeFile("/lib/zones.zip", new Uint8Array(zones), { canOwn: true });
  pyodide.pyimport("sys").path.append("/lib/zones.zip"); // after the pack's own tzdata, if any
  const { Server } = pyodide.pyimport("mobpack_serving.server");
  FS.chdir("/pack");
  return Server(...server.map((part) => pyodide.toPy(part))).answer;
}

/** @param {Response | PromiseLike<Response>} request */
async function bytesOf(request) {
  const response = await request;
  if (!response.ok) throw new Error(`${response.url} gave HTTP ${response.status}`);
  return response.arrayBuffer();
}
