// Runs in the page: starts a tool's worker, and carries messages between it and the runtime.
//
// A worker has the policy of the document that starts it. So each gets an empty frame of its own,
// whose policy names only the tool's hosts, and the page fetches what it needs from the site.

/**
 * @typedef {object} Order
 * @property {string[]} scripts the worker's own, and those that it is handed
 * @property {string} policy without a rule for scripts
 * @property {Record<string, string>} downloads the SHA-256 of each URL, or ""
 * @property {Record<string, string[]>} parts the paths that hold a download, if the site has it in parts
 * @property {MessagePort} port to the runtime, which sends null to end the worker
 */

/**
 * @param {Order} order
 * @param {AbortSignal} ended with the runtime
 * @param {typeof import("../js/site.js")} site
 */
export async function open({ scripts, policy, downloads, parts, port }, ended, site) {
  // A policy cannot name one blob.
  const sources = site.held ? ["blob:"] : scripts.map((url) => url.replace(/[;,]/g, encodeURIComponent));
  const frame = document.createElement("iframe");
  frame.style.display = "none";
  frame.srcdoc = ""; // unlike a blank one, this has the page's service worker, and so works offline
  document.documentElement.append(frame);
  await new Promise((loaded) => (frame.onload = loaded));
  const inside = /** @type {Window & typeof globalThis} */ (frame.contentWindow);
  const meta = inside.document.createElement("meta");
  meta.httpEquiv = "Content-Security-Policy";
  meta.content = `${policy}; script-src 'wasm-unsafe-eval' ${sources.join(" ")}`;
  inside.document.head.append(meta);

  const worker = site.startWorker(inside, "mobpack tools", scripts);
  const close = () => {
    ended.removeEventListener("abort", close);
    worker.terminate();
    port.close();
    frame.remove();
  };
  if (ended.aborted) return close();
  ended.addEventListener("abort", close);

  worker.onmessage = ({ data }) => port.postMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    port.postMessage({ died: "it did not start. If the site was updated, reload the page" });
  };
  const fetching = Object.entries(downloads).map(async ([url, sha256]) => {
    const blobs = await Promise.all((parts[url] ?? [url]).map(async (path) => (await site.get(path)).blob()));
    return checked(url, new Blob(blobs), sha256);
  });
  const handedOver = Promise.all(fetching).then((files) =>
    worker.postMessage(new Map(files), files.map(([, bytes]) => bytes)),
  );
  handedOver.catch((error) => port.postMessage({ died: error.message }));
  port.onmessage = ({ data }) =>
    data === null ? close() : handedOver.then(() => worker.postMessage(data), () => {});
}

/** @type {(url: string, file: Blob, sha256: string) => Promise<[string, ArrayBuffer]>} */
async function checked(url, file, sha256) {
  const bytes = await file.arrayBuffer();
  if (sha256) {
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
    const found = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
    if (found !== sha256) throw new Error(`${url} does not have the locked hash`);
  }
  return [url, bytes];
}
