// Boots Python for a pack's tools, and carries lines to it. The first line of input is the setup.
// Python is in a worker, so that even a tool that hangs does not outlive a killed parent.

import { pathToFileURL } from "node:url";

// As Emscripten numbers them.
const EACCES = 2;
const EROFS = 69;

if ("postMessage" in globalThis) serve();
else await carry();

async function carry() {
  const worker = new Worker(import.meta.url, { type: "module" });
  const answers = Deno.stdout.writable.getWriter();
  worker.onmessage = ({ data }) => answers.write(new TextEncoder().encode(`${data}\n`));
  let line = "";
  for await (const text of Deno.stdin.readable.pipeThrough(new TextDecoderStream())) {
    const [first, ...more] = text.split("\n");
    line += first;
    for (const next of more) {
      worker.postMessage(line);
      line = next;
    }
  }
  Deno.exit(1);
}

function serve() {
  console.log = console.info = console.debug = console.error;
  // Only the cause says which address was refused, and Python sees only the message.
  const plainFetch = fetch;
  globalThis.fetch = (...request) =>
    plainFetch(...request).catch((error) => {
      throw error.cause ? new TypeError(`${error.message}: ${error.cause.message}`) : error;
    });
  let answerer;
  self.onmessage = async ({ data }) => {
    if (!answerer) return void (answerer = boot(JSON.parse(data)));
    const answer = await answerer;
    // Where WebAssembly can be suspended, a plain function may call `asyncio.run`.
    postMessage(await ("Suspending" in WebAssembly ? answer.callPromising(data) : answer(data)));
  };
}

/** An error that Emscripten does not know would end Python. */
function survivingDenials(FS) {
  const { NODEFS } = FS.filesystems;
  const attempt = NODEFS.tryFSOperation;
  NODEFS.tryFSOperation = (operation) => {
    try {
      return attempt(operation);
    } catch (error) {
      if (!(error instanceof Deno.errors.NotCapable)) throw error;
      throw new FS.ErrnoError(error.message.includes("write access") ? EROFS : EACCES);
    }
  };
}

async function boot({ pyodide: home, wheels, lock, variables, shown, arguments: server }) {
  const { loadPyodide } = await import(pathToFileURL(`${home}/pyodide.mjs`).href);
  const pyodide = await loadPyodide({
    indexURL: `${home}/`,
    packageBaseUrl: `${wheels}/`,
    packageCacheDir: wheels,
    lockFileContents: lock,
    env: variables,
    stdin: () => null,
    stdout: console.error,
    stderr: console.error,
  });

  const problems = [];
  const callbacks = { messageCallback() {}, errorCallback: (text) => problems.push(text) };
  await pyodide.loadPackage(Object.keys(lock.packages), callbacks);
  if (problems.length) throw new Error(problems.join(" "));

  const { FS, PATH } = pyodide;
  FS.mkdirTree("/pack/out");
  survivingDenials(FS);
  for (const [place, path] of Object.entries(shown)) {
    if (Deno.statSync(path).isDirectory) {
      FS.mkdirTree(place);
      FS.mount(FS.filesystems.NODEFS, { root: path }, place);
    } else {
      FS.mkdirTree(PATH.dirname(place));
      FS.writeFile(place, Deno.readFileSync(path), { canOwn: true });
      FS.chmod(place, 0o444); // a change to the copy would be lost
    }
  }
  pyodide.runPython("import sys; sys.path.append('/mobpack'); sys.dont_write_bytecode = True");
  const { Server } = pyodide.pyimport("mobpack_serving.server");
  FS.chdir("/pack");
  return Server(...server.map((part) => pyodide.toPy(part))).answer;
}
