// Handing the visitor a file.

/** @param {Run} run */
export const fileName = ({ name, run_id }) =>
  `${name}-${run_id.slice(0, 8)}`.replace(/[^\p{L}\p{N}_-]/gu, "-");

/**
 * Its address has this page's origin, so its type is one that no browser shows as a page.
 * @type {(name: string, content: string | Blob) => void}
 */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
