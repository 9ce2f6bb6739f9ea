// Starts the runtime in Pyodide. A site's worker and the check at build time both use this.

/**
 * @typedef {object} Host
 * @property {(options: object) => Promise<any>} loadPyodide
 * @property {object} pyodideOptions where Pyodide finds its own files
 * @property {string} abi
 * @property {Uint8Array} startup the bundle that the start needs
 * @property {(name: string) => Uint8Array} fetchBundle gets any other, while an import waits
 * @property {(kind: string, id: number, text: string, blob?: Blob) => void} post
 * @property {(error: unknown) => void} onFatal
 */

/**
 * @param {Host} host
 * @returns {Promise<{pyodide: any, receive: (kind: string, id: number, text: string, sent?: unknown) => void}>}
 */
export async function startPython(host) {
  const pyodide = await host.loadPyodide({
    ...host.pyodideOptions,
    // No package is ever loaded by name, so the real list would be a wasted download.
    lockFileContents: { info: { abi_version: host.abi }, packages: {} },
    /** @param {any} FS */
    async fsInit(FS) {
      FS.mkdirTree("/lib/bundles");
      save(FS, "startup", host.startup);
    },
  });
  pyodide._api.on_fatal = host.onFatal;

  // A message to oneself is the one way to yield that browsers do not slow down.
  const { port1, port2 } = new MessageChannel();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  pyodide.registerJsModule("mobpack_host", {
    post: host.post,
    /** @param {number} seconds */
    wakeIn(seconds) {
      clearTimeout(timer);
      if (seconds > 0) timer = setTimeout(runSlice, Math.ceil(seconds * 1000));
      else port2.postMessage(0);
    },
    /** @param {string} name */
    downloadBundle(name) {
      try {
        save(pyodide.FS, name, host.fetchBundle(name));
        return "";
      } catch (error) {
        return error instanceof Error ? error.message : String(error);
      }
    },
  });
  const [receive, runSlice] = pyodide.pyimport("mobpack_runtime.browser.worker").start();
  port1.onmessage = () => runSlice();
  return { pyodide, receive };
}

/** @type {(FS: any, name: string, bytes: Uint8Array) => void} */
function save(FS, name, bytes) {
  FS.writeFile(`/lib/bundles/${name}`, bytes, { canOwn: true });
}
