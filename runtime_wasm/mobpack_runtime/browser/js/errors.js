/**
 * @param {string} code
 * @param {string} message
 * @returns {import("./mobpack.js").MobpackError}
 */
export function failure(code, message) {
  return Object.assign(new Error(message), { name: /** @type {const} */ ("MobpackError"), code });
}
