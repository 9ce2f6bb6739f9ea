// What a model or a tool produced, made readable.

import { html } from "./vendor/lit-html.js";
import { parse, stringify } from "./vendor/json.js";
import { FOLDED_CHARS, VALUE_PARTS } from "./limits.js";
import "./markdown.js";

/** @param {string} text */
export const markdown = (text) => html`<mob-markdown .text=${text}></mob-markdown>`;

/** The object or array that `text` spells, or else `text`. @param {unknown} text */
export function parsed(text) {
  if (typeof text !== "string" || !/^\s*[[{]/.test(text)) return text;
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** @param {string} character */
const spelledOut = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/**
 * Exactly what a tool gets or gave, with characters that could hide or reorder text spelled out.
 * @param {string} text
 */
export function verbatim(text) {
  return html`<pre tabindex="0">${text.replace(/\p{Cf}/gu, spelledOut)}</pre>`;
}

/**
 * A call's arguments as labelled lists. No text is read as Markdown, which could hide a part of it.
 * @param {string} json
 */
export function literal(json) {
  const value = parsed(json);
  return (typeof value === "string" ? null : lists(value, plainText, plainText)) ?? verbatim(json);
}

/** @param {string} text */
function plainText(text) {
  const spelled = text.replace(/(?![\n\t])[\p{Cf}\p{Cc}]/gu, spelledOut);
  if (spelled.length > FOLDED_CHARS || spelled.includes("\n")) return verbatim(spelled);
  return spelled.trim() ? html`<bdi class="literal">${spelled}</bdi>` : html`<code>${stringify(text)}</code>`;
}

/**
 * Text as Markdown, and JSON as labelled lists.
 * @param {unknown} value
 * @param {(key: string) => string} label
 */
export function readable(value, label = (key) => key) {
  return lists(value, label, markdown) ?? html`<mob-markdown plain .text=${stringify(value, 2)}></mob-markdown>`;
}

/**
 * Null if the value has too many parts.
 * @type {(value: unknown, label: (key: string) => unknown, textView: (text: string) => unknown) => unknown}
 */
function lists(value, label, textView) {
  let parts = 0;
  /** @type {(part: unknown) => unknown} */
  const view = (part) => {
    if (++parts > VALUE_PARTS) return null;
    if (typeof part === "string") return textView(part);
    const entries = Object.entries(Object(part));
    if (!entries.length) return html`<code>${stringify(part)}</code>`;
    if (Array.isArray(part))
      return html`<ul>${part.map((item) => html`<li>${view(item)}</li>`)}</ul>`;
    return html`<dl>
      ${entries.map(([key, item]) => html`<div><dt>${label(key)}</dt><dd>${view(item)}</dd></div>`)}
    </dl>`;
  };
  const whole = view(value);
  return parts <= VALUE_PARTS ? html`<div class="value">${whole}</div>` : null;
}
