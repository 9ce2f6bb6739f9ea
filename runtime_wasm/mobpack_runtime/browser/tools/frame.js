// Runs in the page: starts a tool's worker, and carries messages between it and the runtime.
//
// A worker has the policy of the document that starts it. So each gets an empty frame of its own,
// whose policy names only the tool's hosts, and the page fetches what it needs from the site.

/**
 * @typedef {object} Order
 * @property {string} source of the worker
 * @property {string} policy
 * @property {Record<string, string>} downloads the SHA-256 of each URL, or ""
 * @property {MessagePort} port to the runtime, which sends null to end the worker
 */

/**
 * @param {Order} order
 * @param {AbortSignal} ended with the runtime
 */
export async function open({ source, policy, downloads, port }, ended) {
  const frame = document.createElement("iframe");
  frame.style.display = "none";
  document.documentElement.append(frame);
  const inside = /** @type {Window & typeof globalThis} */ (frame.contentWindow);
  const meta = inside.document.createElement("meta");
  meta.httpEquiv = "Content-Security-Policy";
  meta.content = policy;
  inside.document.head.append(meta);

  const url = inside.URL.createObjectURL(new inside.Blob([source], { type: "text/javascript" }));
  const worker = new inside.Worker(url, { type: "module", name: "mobpack tools" });
  const close = () => {
    ended.removeEventListener("abort", close);
    worker.terminate();
    port.close();
    URL.revokeObjectURL(url);
    frame.remove();
  };
  if (ended.aborted) return close();
  ended.addEventListener("abort", close);

  worker.onmessage = ({ data }) => port.postMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    port.postMessage({ died: "it did not start. If the site was updated, reload the page" });
  };
  const handedOver = Promise.all(Object.entries(downloads).map(download)).then((files) =>
    worker.postMessage(new Map(files), files.map(([, bytes]) => bytes)),
  );
  handedOver.catch((error) => port.postMessage({ died: error.message }));
  port.onmessage = ({ data }) =>
    data === null ? close() : handedOver.then(() => worker.postMessage(data), () => {});
}

/** @type {(file: [string, string]) => Promise<[string, ArrayBuffer]>} */
async function download([url, sha256]) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave HTTP ${response.status}`);
  const bytes = await response.arrayBuffer();
  if (sha256) {
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
    const found = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
    if (found !== sha256) throw new Error(`${url} does not have the locked hash`);
  }
  return [url, bytes];
}
