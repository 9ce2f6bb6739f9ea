// Jinja2 puts this in the page. It is inline and no module, so that it runs where nothing loads.
(async () => {
  const scripts = /** @type {HTMLElement} */ (document.currentScript).dataset;
  const notice = /** @type {HTMLElement} */ (document.getElementById("mob-notice"));
  /** @type {any} */
  const element = document.querySelector("mob-console");
  const [bar, step] = [element.querySelector("progress"), element.querySelector("#mob-step")];

  /** @param {string} text */
  function say(text) {
    notice.textContent = text;
    notice.hidden = false;
  }

  /** @type {(text: string, answer: string) => Promise<unknown>} */
  function ask(text, answer) {
    say(text);
    const button = notice.appendChild(document.createElement("button"));
    button.textContent = answer;
    return new Promise((clicked) => (button.onclick = clicked));
  }

  /** @param {string} text */
  function stop(text) {
    say(text);
    bar?.remove();
    step?.remove();
  }

  const isOneFile = Boolean(document.getElementById("mob-one-file"));
  if (isOneFile && !("fromBase64" in Uint8Array)) {
    return stop("This browser is too old to open this file. Update it, or try another.");
  }
  if (location.protocol === "file:" && !isOneFile) {
    return stop(
      "A browser cannot run this page straight from disk. In a terminal, run " +
        "“mobpack web serve” with this folder's path, and open the address that it prints.",
    );
  }
  if (!isSecureContext) {
    return stop(
      "Over plain HTTP a browser will not check this team's signature. " +
        "Open the page with https://, or at http://localhost on the machine that serves it.",
    );
  }

  /** @param {string} path */
  async function load(path) {
    const url = new URL(path, document.baseURI).href;
    try {
      return await import(url);
    } catch (error) {
      const response = await fetch(url).catch(() => null);
      const type = response?.headers.get("Content-Type") ?? "no type";
      let cause = `${error}. Reload, or try a newer browser`;
      if (!response?.ok) cause = "The host does not have it. Reload, or copy the whole site again";
      else if (!/script/.test(type)) cause = `The host sends it as ${type}, not text/javascript`;
      stop(`Cannot load ${url}. ${cause}.`);
      throw error;
    }
  }

  /** @param { {fraction: number, label: string} } progress */
  function onProgress(progress) {
    element.progress = progress;
    if (bar && step) [bar.value, step.textContent] = [progress.fraction, progress.label];
  }

  /** @type {object} */
  const options = { onProgress /*{% if sealed %}*/, confirmDownload /*{% endif %}*/ };
  /*{% if sealed %}*/
  /** @param { {name: string, bytes: number, heldBytes: number} } model */
  async function confirmDownload({ name, bytes, heldBytes }) {
    const size = `${Math.ceil((bytes - heldBytes) / 1e6).toLocaleString("en")} MB`;
    await ask(
      `This team runs on your device, with the model ${name}. Your browser keeps it for the next visit. ` +
        "Once it is here, the page seals itself off from the network.",
      `Download ${size} and start`,
    );
    notice.hidden = true;
  }
  /*{% endif %}*/

  async function start() {
    const { loadMob } = await load(`${scripts.runtime}`);
    try {
      return await loadMob(options);
    } catch (error) {
      if (/** @type {any} */ (error).code !== "store_refused") throw error;
      await ask(
        "The browser does not let this site store its runs. Allow site data for it, and reload.",
        "Continue without saving",
      );
      say("Runs are not being saved, and will be lost when this page closes.");
      return loadMob({ ...options, store: false });
    }
  }

  element.mob = start();
  element.mob.catch(() => {}); // the console says why
  await load(`${scripts.console}`);
})();
