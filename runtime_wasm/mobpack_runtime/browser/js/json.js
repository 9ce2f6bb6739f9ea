// JSON in which an integer keeps every digit: one that a number cannot hold exactly is a BigInt.
// A build also puts this file in the console's `vendor/` folder.

const LONG_NUMBER = /(?:^|[\s:,[-])\d{16}/;
const INTEGER = /^-?\d+$/;

/** @type {(text: string) => any} */
export function parse(text) {
  return JSON.parse(text, LONG_NUMBER.test(text) ? revive : undefined); // a reviver is slow
}

/** @type {(key: string, value: unknown, context?: any) => unknown} */
function revive(_, value, { source }) {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value);
  return isRounded && INTEGER.test(source) ? BigInt(source) : value;
}

/** @type {(value: unknown, indent?: number) => string} */
export function stringify(value, indent) {
  return JSON.stringify(value, replace, indent);
}

/** @type {(key: string, value: unknown) => unknown} */
function replace(_, value) {
  if (typeof value === "bigint") return /** @type {any} */ (JSON).rawJSON(String(value));
  // Text that was cut in the middle of an emoji would not be valid Unicode.
  return typeof value === "string" ? value.toWellFormed() : value;
}
