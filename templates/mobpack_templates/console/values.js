// What a model or a tool produced, made readable.

import { html } from "./vendor/lit-html.js";
import { parse, stringify } from "./vendor/json.js";
import { VALUE_PARTS } from "./limits.js";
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

/**
 * Exactly what a tool gets or gave, with characters that could hide or reorder text spelled out.
 * @param {string} text
 */
export function verbatim(text) {
  const spelled = text.replace(/\p{Cf}/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
  return html`<pre tabindex="0">${spelled}</pre>`;
}

/**
 * Text as Markdown, and JSON as labelled lists.
 * @param {unknown} value
 * @param {(key: string) => string} label
 */
export function readable(value, label = (key) => key) {
  let parts = 0;
  /** @type {(part: unknown) => unknown} */
  const view = (part) => {
    if (++parts > VALUE_PARTS) return null;
    if (typeof part === "string") return markdown(part);
    const entries = Object.entries(Object(part));
    if (!entries.length) return html`<code>${stringify(part)}</code>`;
    if (Array.isArray(part))
      return html`<ul>${part.map((item) => html`<li>${view(item)}</li>`)}</ul>`;
    return html`<dl>
      ${entries.map(([key, item]) => html`<div><dt>${label(key)}</dt><dd>${view(item)}</dd></div>`)}
    </dl>`;
  };
  const whole = view(value);
  if (parts <= VALUE_PARTS) return html`<div class="value">${whole}</div>`;
  return html`<mob-markdown plain .text=${stringify(value, 2)}></mob-markdown>`;
}
