// Does one job in Pyodide, in a folder that mobpack/web/node.py has prepared.

import { openAsBlob, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

// Pyodide would otherwise import `ws` to make its own.
globalThis.require = createRequire(import.meta.url);

const job = JSON.parse(readFileSync("job.json", "utf8"));
const load = (path) => import(pathToFileURL(resolve(path)));
const { loadPyodide } = await load("pyodide.mjs");
const pyodideOptions = { indexURL: resolve("."), stdLibURL: resolve("python_stdlib.zip") };

/** Run `job.script`, with the folder as its working directory. */
async function script() {
  const lockFileContents = { info: { abi_version: job.abi }, packages: {} };
  const pyodide = await loadPyodide({ ...pyodideOptions, lockFileContents });
  pyodide.mountNodeFS("/job", resolve("."));
  pyodide.FS.chdir("/job");
  pyodide.runPython(job.script);
}

/** Boot as a site's worker does, and make `job.calls`. */
async function boot() {
  const { startPython } = await load("python.mjs");
  const read = (name) => new Uint8Array(readFileSync(`${name}.bin`));
  const fetched = [];
  let answer;
  const { pyodide, receive } = await startPython({
    loadPyodide,
    pyodideOptions,
    abi: job.abi,
    startup: read("startup"),
    fetchBundle: (name) => (fetched.push(name), read(name)),
    post: (_kind, _id, text) => answer(JSON.parse(text)),
    onFatal: fail,
  });
  const finder = pyodide.pyimport("sitecustomize").finder;
  const steps = [];
  const results = {};
  for (const { method, params, pack, take, imports } of job.calls) {
    for (const name of imports) {
      try {
        pyodide.pyimport(name);
      } catch (error) {
        if (!/Import|NotFound/.test(error.type)) throw error; // some, like signing, are for CPython
      }
    }
    for (const name of take) params[name] = results[name];
    const frame = JSON.stringify({ jsonrpc: "2.0", id: steps.length, method, params });
    receive("call", steps.length, frame, pack ? await openAsBlob(pack) : undefined);
    const reply = await new Promise((done) => (answer = done));
    Object.assign(results, reply.result);
    steps.push({ error: reply.error, modules: finder.found.toJs(), fetched: [...fetched] });
    if (reply.error?.data.code === "internal") fail(`${method} failed`); // Python has logged why
    if (reply.error) break;
  }
  writeFileSync("output", JSON.stringify(steps));
}

function fail(error) {
  console.error(error?.message ?? error);
  process.exit(1);
}

process.on("uncaughtException", fail); // Node would print a whole line of minified Pyodide
await { script, boot }[job.kind]().catch(fail);
process.exit(0);
