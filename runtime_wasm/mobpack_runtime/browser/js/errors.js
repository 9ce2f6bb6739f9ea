/**
 * @param {string} code
 * @param {string} message
 * @param {Record<string, any>} [facts]
 * @returns {import("./mobpack.js").MobpackError}
 */
export function failure(code, message, facts = {}) {
  return Object.assign(new Error(message), { name: /** @type {const} */ ("MobpackError"), code, facts });
}
