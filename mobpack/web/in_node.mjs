// Does jobs in Pyodide, each in a folder that mobpack/web/node.py has prepared.
//
// A line of input lists folders, and a line of output gives for each "" or why it failed. Each job
// has a worker. They share one process because they then share V8's machine code for Pyodide.

import { openAsBlob, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { Worker, isMainThread, parentPort, workerData } from "node:worker_threads";

async function serve() {
  const lines = createInterface({ input: process.stdin });
  lines.on("close", () => process.exit(0)); // also when mobpack is killed
  for await (const line of lines) {
    const { folders, seconds } = JSON.parse(line);
    // The machine code lasts only while some module of the same bytes does.
    globalThis.kept ??= new WebAssembly.Module(readFileSync(resolve(folders[0], "pyodide.asm.wasm")));
    const failures = await Promise.all(folders.map((folder) => inWorker(folder, seconds)));
    console.log(JSON.stringify(failures));
  }
}

function inWorker(folder, seconds) {
  const worker = new Worker(new URL(import.meta.url), { workerData: folder });
  let timer;
  return new Promise((done) => {
    timer = setTimeout(done, seconds * 1000, "no answer");
    worker.on("message", done);
    worker.on("error", (error) => done(String(error?.message ?? error)));
    worker.on("exit", () => done("it ended early"));
  }).finally(() => {
    clearTimeout(timer);
    worker.terminate();
  });
}

const inFolder = (path) => resolve(workerData, path);
const load = (path) => import(pathToFileURL(inFolder(path)));
const printed = [];

function fail(error) {
  parentPort.postMessage([...printed, error?.message ?? error].join("\n"));
}

async function work() {
  // Pyodide would otherwise import `ws` to make its own.
  globalThis.require = createRequire(import.meta.url);
  const job = JSON.parse(readFileSync(inFolder("job.json"), "utf8"));
  const { loadPyodide } = await load("pyodide.mjs");
  const options = {
    indexURL: workerData,
    stdLibURL: inFolder("python_stdlib.zip"),
    lockFileContents: { info: { abi_version: job.abi }, packages: {} },
    stdin: () => null,
    stdout: (line) => printed.push(line),
    stderr: (line) => printed.push(line),
  };
  await { script, bareScript, boot }[job.kind](job, loadPyodide, options);
  parentPort.postMessage("");
}

/** Run `job.script`, with the folder as its working directory. */
async function script(job, loadPyodide, options) {
  const pyodide = await loadPyodide(options);
  pyodide.mountNodeFS("/job", workerData);
  pyodide.FS.chdir("/job");
  pyodide.runPython(job.script);
}

const BARE = `
import os, sys
try:
    os.chdir("/job")
    with open("/script.py", "rb") as file:
        exec(compile(file.read(), "script.py", "exec"), {"__name__": "__main__"})
except BaseException:
    sys.excepthook(*sys.exc_info())
    os._exit(1)
os._exit(0)
`;

/** The same, as the last step of Python's own start, after which it exits. */
async function bareScript(job, loadPyodide, options) {
  function fsInit(FS, { sitePackages }) {
    FS.mkdirTree(sitePackages);
    FS.writeFile(`${sitePackages}/sitecustomize.py`, BARE);
    FS.writeFile("/script.py", job.script);
    FS.mkdir("/job");
    FS.mount(FS.filesystems.NODEFS, { root: workerData }, "/job");
  }
  await loadPyodide({ ...options, fsInit }).catch((error) => {
    if (error.status !== 0) throw error;
  });
}

/** Boot as a site's worker does, and make `job.calls`. */
async function boot(job, loadPyodide, pyodideOptions) {
  const { startPython } = await load("python.mjs");
  const read = (name) => new Uint8Array(readFileSync(inFolder(`${name}.bin`)));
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
  // `pyimport` would load modules that a page does not.
  const { finder, patterns } = pyodide._api.sys.modules.get("sitecustomize");
  const steps = [];
  const results = {};
  for (const { method, params, pack, take, imports } of job.calls) {
    for (const name of imports) {
      try {
        finder.load_now(name);
      } catch (error) {
        if (!/Import|NotFound/.test(error.type)) throw error; // some, like signing, are for CPython
      }
    }
    for (const name of take) params[name] = results[name];
    const frame = JSON.stringify({ jsonrpc: "2.0", id: steps.length, method, params });
    receive("call", steps.length, frame, pack ? await openAsBlob(inFolder(pack)) : undefined);
    const reply = await new Promise((done) => (answer = done));
    Object.assign(results, reply.result);
    steps.push({ error: reply.error, modules: finder.found.toJs(), patterns: patterns.recorded(), fetched: [...fetched] });
    if (reply.error?.data.code === "internal") throw new Error(`${method} failed`); // Python logged why
    if (reply.error) break;
  }
  writeFileSync(inFolder("output"), JSON.stringify(steps));
}

await (isMainThread ? serve() : work().catch(fail));
