// What an earlier run was given, to give it again.

/** @typedef {{params: Record<string, any>, files: Map<string, File>}} Input Files go by their paths. */

/** @type {(client: Client, run: Run) => Promise<Input>} */
export async function inputOf(client, { run_id }) {
  const given = await client.rpc("run/input", { run_id });
  const files = new Map();
  for (const { name, media_type } of given.files) {
    const pieces = [];
    /** @type {number | null} */
    let offset = 0;
    while (offset !== null) {
      /** @type {{data: string | null, next_offset: number | null}} */
      const piece = await client.rpc("run/read_input", { run_id, name, offset });
      pieces.push(new Blob([bytesOf(piece.data ?? "")]));
      offset = piece.next_offset;
    }
    files.set(name, new File(pieces, name.replace(/.*\//, ""), { type: media_type }));
  }
  return { params: given.params, files };
}

/** @param {string} base64 */
function bytesOf(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
}
