// <mob-markdown>: untrusted Markdown, drawn a few blocks at a time.
//
// The parser takes raw HTML and images for text. The sanitiser then lets through only tags and
// attributes that can neither run nor fetch anything, so each would do without the other.

import { Marked } from "./vendor/marked.js";
import purify from "./vendor/purify.js";
import { MARKDOWN, SLICE_MS } from "./limits.js";
import { isSealed } from "./ui.js";

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del em h3 h4 hr li ol p pre strong table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["href", "start", "align"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  ADD_URI_SAFE_ATTR: ["start", "align"],
  ALLOW_DATA_ATTR: false,
  ALLOW_ARIA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};

/** @param {string} text */
const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

const marked = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    // One tilde means "about". `false` leaves the text to the usual rule.
    del: (/** @type {string} */ text) => (text.startsWith("~~") ? false : undefined),
  },
  renderer: {
    image: ({ text, href }) => escaped(`[image: ${text || href}]`),
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    /** @this {any} */
    heading({ tokens, depth }) {
      const tag = depth <= 2 ? "h3" : "h4";
      return `<${tag}>${this.parser.parseInline(tokens)}</${tag}>`;
    },
  },
});

/** @type {Set<MobMarkdown>} */
const unfinished = new Set();
let planned = false;

function work() {
  const deadline = performance.now() + SLICE_MS;
  for (const element of unfinished) {
    while (unfinished.has(element) && performance.now() < deadline) {
      if (!element.isConnected || element.advance()) unfinished.delete(element);
    }
  }
  planned = unfinished.size > 0;
  if (planned) setTimeout(work);
}

class MobMarkdown extends HTMLElement {
  #text = "";
  /** @type {{raw: string, nodes: ChildNode[]}[]} */
  #blocks = [];
  /** @type {{text: string, end: number}[]} Those that are drawn, and where their blocks end. */
  #pieces = [];
  /** @type {Iterator<void> | null} */
  #drawing = null;

  /** @param {string} text */
  set text(text) {
    if (text === this.#text) return;
    this.#text = text;
    this.#drawing = this.#draw(text);
    this.connectedCallback();
  }

  connectedCallback() {
    if (!this.#drawing) return;
    unfinished.add(this);
    // The first slice comes before the frame is painted, so that short text never flickers.
    if (!planned) queueMicrotask(work);
    planned = true;
  }

  /** True when all is drawn. */
  advance() {
    if (this.#drawing?.next().done) this.#drawing = null;
    return !this.#drawing;
  }

  /**
   * Only blocks that changed are drawn again: while a reply streams, that is the last.
   * @param {string} text
   */
  *#draw(text) {
    const pieces = piecesOf(text);
    let kept = 0;
    while (kept < pieces.length && pieces[kept] === this.#pieces[kept]?.text) kept++;
    this.#pieces.length = kept;
    let at = this.#pieces.at(-1)?.end ?? 0;
    for (const piece of pieces.slice(kept)) {
      for (const token of this.hasAttribute("plain") ? plainBlocks(piece) : blocksOf(piece)) {
        if (token.raw !== this.#blocks[at]?.raw) {
          this.#dropFrom(at);
          const nodes = nodesOf(token);
          this.append(...nodes);
          this.#blocks.push({ raw: token.raw, nodes });
        }
        at++;
        yield;
      }
      this.#pieces.push({ text: piece, end: at });
    }
    this.#dropFrom(at);
  }

  /** @param {number} at */
  #dropFrom(at) {
    for (const block of this.#blocks.splice(at)) for (const node of block.nodes) node.remove();
  }
}

/**
 * Long text is cut between blocks, so that no one parse takes long.
 * @param {string} text
 */
function piecesOf(text) {
  const pieces = [];
  let [start, fence] = [0, ""];
  for (const { 1: marks, index } of text.matchAll(/^ *(`{3,}|~{3,})|\n\r?\n(?=\S)/gm)) {
    if (marks) fence = fence ? (marks.startsWith(fence) ? "" : fence) : marks;
    else if (!fence && index - start >= MARKDOWN.piece)
      pieces.push(text.slice(start, (start = index + 1)));
  }
  return [...pieces, text.slice(start)];
}

/** Whether parsing and drawing it is quick. A table is padded to its widest row. @param {string} piece */
function isTame(piece) {
  if (piece.length > MARKDOWN.chars) return false;
  if (piece.replace(/[^*_~[]/g, "").length > MARKDOWN.marks) return false;
  const lines = piece.split("\n");
  const columns = Math.max(...lines.map((line) => line.split("|").length));
  const depth = Math.max(...lines.map((line) => line.search(/[^-+*>.)\d\s]|$/)));
  return lines.length * Math.max(columns, 3) <= MARKDOWN.cells && depth <= MARKDOWN.depth;
}

/** @type {(piece: string) => {type: string, raw: string}[]} */
function blocksOf(piece) {
  try {
    if (isTame(piece)) return marked.lexer(piece).filter((token) => token.type !== "space");
  } catch {
    // Nested deeper than the stack allows.
  }
  return plainBlocks(piece);
}

/** @param {string} piece */
function plainBlocks(piece) {
  return (piece.match(/[^]{1,4000}(?:\n|$)|[^]{1,4000}/gu) ?? []).map((raw) => ({
    type: "plain",
    raw,
  }));
}

/** @type {(token: {type: string, raw: string}) => ChildNode[]} */
function nodesOf(token) {
  if (token.type === "plain") {
    return [
      Object.assign(document.createElement("div"), { className: "plain", textContent: token.raw }),
    ];
  }
  const fragment = purify.sanitize(marked.parser([token]), ALLOWED);
  for (const link of fragment.querySelectorAll("a")) {
    if (!link.hasAttribute("href")) link.replaceWith(...link.childNodes);
    else if (isSealed()) link.replaceWith(...link.childNodes, link.text === link.getAttribute("href") ? "" : ` (${link.href})`);
    else Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const scroller of fragment.querySelectorAll("table")) scroller.tabIndex = 0;
  return [...fragment.childNodes];
}

// The libraries' first use is slow, so it gets a task of its own and not part of a frame.
setTimeout(() => blocksOf("*a*").map(nodesOf));

if (!customElements.get("mob-markdown")) customElements.define("mob-markdown", MobMarkdown);
