// A model's weights: downloaded in pieces, each checked against its hash and kept for the next visit.

const PIECES_AT_ONCE = 3;
const PIECE_MS = 600_000;
const ROOM_FOR_RUNS = 200e6;

/** @typedef {{path: string, size: number, sha256: string}} Piece */

export class Weights {
  #files;
  #root;
  #cacheName;

  /**
   * @param {Piece[][]} files the pieces of each GGUF file
   * @param {string} root the site's URL
   */
  constructor(files, root) {
    this.#files = files;
    this.#root = root;
    this.#cacheName = `mobpack-weights:${root}`;
    this.bytes = sizeOf(files.flat());
  }

  /** How much of them the browser has kept. */
  async keptBytes() {
    const urls = await keptUrls(await this.#openCache());
    return sizeOf(this.#files.flat().filter((piece) => urls.includes(this.#urlOf(piece))));
  }

  /**
   * A Blob for each file. It reads from the browser's store, so large weights take no memory here.
   * @param {(bytes: number) => void} onBytes
   * @param {AbortSignal} ended
   */
  async open(onBytes, ended) {
    const pieces = this.#files.flat();
    const cache = await this.#openCache();
    const wanted = pieces.map((piece) => this.#urlOf(piece));
    for (const url of await keptUrls(cache)) {
      if (!wanted.includes(url)) await cache?.delete(url);
    }
    const { quota = 0, usage = 0 } = await navigator.storage.estimate().catch(() => ({ quota: 0, usage: 0 }));
    const hasRoom = quota - usage > this.bytes - (await this.keptBytes()) + ROOM_FOR_RUNS;

    const failed = new AbortController();
    const signal = AbortSignal.any([ended, failed.signal]);
    /** @type {Map<Piece, Blob>} */
    const blobs = new Map();
    const waiting = pieces.values();
    const takePieces = async () => {
      for (const piece of waiting) {
        signal.throwIfAborted();
        const url = this.#urlOf(piece);
        const kept = await readKept(cache, url);
        if (kept && (await matches(kept, piece))) {
          onBytes(piece.size);
          blobs.set(piece, kept);
          continue;
        }
        const fresh = await download(url, onBytes, { signal, cache: "no-store" }); // or it is kept twice
        if (!(await matches(fresh, piece))) {
          const message = `${url} is not the file that this site was built with. Its host must copy the site again`;
          throw Object.assign(new Error(message), { code: "download_altered" });
        }
        blobs.set(piece, hasRoom ? await keep(cache, url, fresh) : fresh);
      }
    };
    try {
      await Promise.all(Array.from({ length: PIECES_AT_ONCE }, takePieces));
    } finally {
      failed.abort();
    }
    return this.#files.map((file) => new Blob(file.map((piece) => /** @type {Blob} */ (blobs.get(piece)))));
  }

  /** @param {Piece} piece */
  #urlOf(piece) {
    return this.#root + piece.path;
  }

  /** Null where the browser refuses storage. */
  #openCache() {
    return caches.open(this.#cacheName).catch(() => null);
  }
}

/** @param {Piece[]} pieces */
const sizeOf = (pieces) => pieces.reduce((sum, piece) => sum + piece.size, 0);

/** @param {Cache | null} cache */
async function keptUrls(cache) {
  return ((await cache?.keys()) ?? []).map((request) => request.url);
}

/** @type {(cache: Cache | null, url: string) => Promise<Blob | undefined>} */
async function readKept(cache, url) {
  return cache?.match(url).then((response) => response?.blob()).catch(() => undefined);
}

/** The stored copy, or `blob` if it cannot be stored. @type {(cache: Cache | null, url: string, blob: Blob) => Promise<Blob>} */
async function keep(cache, url, blob) {
  try {
    await cache?.put(url, new Response(blob));
  } catch {
    return blob;
  }
  return (await readKept(cache, url)) ?? blob;
}

/** @type {(blob: Blob, piece: Piece) => Promise<boolean>} */
async function matches(blob, piece) {
  const bytes = await blob.arrayBuffer().catch(() => new ArrayBuffer(0));
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") === piece.sha256;
}

/** @type {(url: string, onBytes: (bytes: number) => void, init: {signal: AbortSignal, cache?: RequestCache}) => Promise<Blob>} */
export async function download(url, onBytes, { signal, cache }) {
  let cause = "no answer";
  try {
    const response = await fetch(url, {
      cache,
      signal: AbortSignal.any([signal, AbortSignal.timeout(PIECE_MS)]),
    });
    if (response.ok && response.body) {
      const counter = new TransformStream({
        transform(chunk, output) {
          onBytes(chunk.length);
          output.enqueue(chunk);
        },
      });
      return await new Response(response.body.pipeThrough(counter)).blob();
    }
    cause = `HTTP ${response.status}`;
  } catch {
    signal.throwIfAborted();
  }
  const message = `cannot download ${url} (${cause}). Try again, and the download goes on from there`;
  throw Object.assign(new Error(message), { code: "download_failed" });
}
