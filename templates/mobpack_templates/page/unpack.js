// The first script of a page that is one file. It makes a blob of each file that the page holds,
// and two ways from a file's name to it: `mobpackFiles` for the runtime, and an import map.
(() => {
  const script = /** @type {HTMLElement} */ (document.currentScript);
  const { fromBase64 } = /** @type {any} */ (Uint8Array);
  if (!fromBase64) return; // the page says that the browser is too old

  // As if the file were a folder, so that two such files keep their runs and settings apart.
  const root = `${location.href.replace(/[?#].*/, "")}/`;
  /** @type {Record<string, string>} */
  const imports = {};
  const mobpackFiles = new Map();
  for (const held of Array.from(document.scripts).filter((each) => each.dataset.path)) {
    const { path, type } = held.dataset;
    let content = fromBase64(held.textContent);
    if (type === "text/javascript") {
      content = new TextDecoder().decode(content).replaceAll(`${script.dataset.root}`, () => root);
    }
    const blob = new Blob([content], { type });
    mobpackFiles.set(root + path, blob);
    imports[root + path] = imports[`./${path}`] = URL.createObjectURL(blob);
    held.remove();
  }
  Object.assign(globalThis, { mobpackFiles });
  const map = document.createElement("script");
  map.type = "importmap";
  map.textContent = JSON.stringify({ imports });
  script.after(map);
})();
