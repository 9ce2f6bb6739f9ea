// A form made from a pack's input schema. The runtime does the real checking.

import { html, nothing } from "./vendor/lit-html.js";
import { parse, stringify } from "./vendor/json.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {"text" | "prose" | "number" | "choice" | "flag" | "lines" | "json"} kind
 * @property {Record<string, any>} schema
 * @property {boolean} required
 * @property {string} text What the control holds.
 */

const PROMPT = { type: "string", title: "Prompt", examples: ["What should the team work on?"] };

const TYPING = ["type", "enum", "const", "anyOf", "oneOf", "allOf"];

export class InputForm {
  /** @type {Field[]} */
  fields;
  /** @type {Field | null} Parameters that no schema names. */
  others = null;

  /** @param {Pack} pack */
  constructor(pack) {
    const root = pack.input_schema ?? {};
    const schema = resolved(root, root);
    const named = Object.entries(schema.properties ?? {});
    const hasFlows = Object.keys(pack.flows).length > 0;
    this.fields = named.map(([name, property]) =>
      fieldOf(name, resolved(property, root), [schema.required].flat().includes(name)),
    );
    if (named.length) return;
    this.fields = [fieldOf("prompt", PROMPT, !hasFlows && !pack.input_schema)];
    if (hasFlows || pack.input_schema) {
      const others = { title: "Parameters, as a JSON object", examples: [{ region: "eu" }] };
      this.others = fieldOf("others", others, false);
    }
  }

  /** Throws an Error that names the field. */
  params() {
    const filled = this.fields.filter((field) => field.text.trim() || field.required);
    const others = this.others?.text.trim() ? valueOf(this.others) : {};
    if (others?.constructor !== Object) throw new Error("the parameters must be a JSON object");
    return {
      ...Object.fromEntries(filled.map((field) => [field.name, valueOf(field)])),
      ...others,
    };
  }

  view() {
    return html`${this.fields.map(fieldView)}
    ${
      this.others
        ? html`<details><summary>More parameters</summary>${fieldView(this.others, -1)}</details>`
        : nothing
    }`;
  }
}

/**
 * Follows one local `$ref`, and looks through "this or null".
 * @type {(schema: any, root: any) => Record<string, any>}
 */
function resolved(schema, root) {
  const options = (schema.anyOf ?? schema.oneOf)?.filter(
    (/** @type {any} */ s) => s.type !== "null",
  );
  if (options?.length === 1) schema = { ...options[0], ...schema };
  if (!schema.$ref?.startsWith("#/")) return Object(schema);
  const path = /** @type {string[]} */ (schema.$ref.split("/").slice(1));
  return { ...path.reduce((at, key) => at?.[key], root), ...schema };
}

/** @type {(name: string, schema: Record<string, any>, required: boolean) => Field} */
function fieldOf(name, schema, required) {
  const kind = kindOf(name, schema);
  const text = textOf(kind, schema.default ?? (kind === "flag" && required ? false : undefined));
  return { name, kind, schema, required, text };
}

/** @type {(name: string, schema: Record<string, any>) => Field["kind"]} */
function kindOf(name, schema) {
  const type = [schema.type]
    .flat()
    .filter((each) => each !== "null")
    .join();
  if (schema.enum) return "choice";
  if (type === "boolean") return "flag";
  if (type === "number" || type === "integer") return "number";
  if (type === "array" && schema.items?.type === "string") return "lines";
  if (type !== "string" && (type || name !== "prompt")) return "json";
  // A one-line input would join the lines of pasted text.
  return schema.format || schema.pattern || schema.maxLength <= 200 ? "text" : "prose";
}

/** @type {(kind: Field["kind"], value: any) => string} */
function textOf(kind, value) {
  if (value === undefined) return "";
  if (kind === "lines") return [value].flat().join("\n");
  return kind === "text" || kind === "prose" ? String(value) : stringify(value);
}

/** @param {Field} field */
function labelOf({ name, schema }) {
  return schema.title ?? name.replaceAll("_", " ").replace(/^./u, (first) => first.toUpperCase());
}

/** @param {Field} field */
function valueOf(field) {
  const { kind, text } = field;
  if (kind === "text" || kind === "prose") return text;
  if (kind === "number") return numberOf(text);
  if (kind === "lines")
    return text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  try {
    const value = parse(text);
    // With no type to decide, a bare number whose digits would change, such as 3.10, is text.
    const wouldChange = typeof value === "number" && String(value) !== text.trim();
    return wouldChange && !TYPING.some((keyword) => keyword in field.schema) ? text.trim() : value;
  } catch (error) {
    throw new Error(
      `“${labelOf(field)}” is not valid JSON: ${/** @type {Error} */ (error).message}`,
    );
  }
}

/** @param {string} text What a number box holds. */
function numberOf(text) {
  const whole = text.match(/^(-?\d+)(\.0*)?$/);
  return whole ? BigInt(whole[1]) : Number(text);
}

/** @type {(field: Field, index: number) => unknown} */
function fieldView(field, index) {
  const { kind, schema } = field;
  const format = { lines: "One on each line.", json: index < 0 ? "" : "As JSON." }[String(kind)];
  const help = [schema.description, format].filter(Boolean).join(" ");
  const helpId = help ? `help-${index}` : nothing;
  const hint = help ? html`<p class="hint" id=${helpId}>${help}</p>` : nothing;
  if (kind === "flag") {
    return html`<div>
      <label class="check">
        <input type="checkbox" aria-describedby=${helpId} .checked=${field.text === "true"}
          @change=${(/** @type {any} */ e) => (field.text = String(e.target.checked))} />
        ${labelOf(field)}
      </label>
      <div class="indented">${hint}</div>
    </div>`;
  }
  const optional = !field.required && schema !== PROMPT && index >= 0;
  return html`<div>
    <label class="field" @input=${(/** @type {any} */ e) => (field.text = e.target.value)}>
      <span>${labelOf(field)} ${optional ? html`<small>optional</small>` : nothing}</span>
      ${control(field, helpId)}
    </label>
    ${hint}
  </div>`;
}

/** @type {(field: Field, helpId: unknown) => unknown} */
function control({ name, kind, schema, required, text }, helpId) {
  const example = textOf(kind, schema.examples?.[0]) || nothing;
  if (kind === "choice") {
    return html`<select ?required=${required} aria-describedby=${helpId}>
      <option value="" .selected=${!text}>${required ? "Choose…" : "Not set"}</option>
      ${schema.enum.map((/** @type {unknown} */ option) => {
        const value = stringify(option);
        const label = typeof option === "string" ? option : value;
        return html`<option value=${value} .selected=${value === text}>${label}</option>`;
      })}
    </select>`;
  }
  if (kind === "number") {
    return html`<input type="number" step=${[schema.type].flat().includes("number") ? "any" : 1}
      min=${schema.minimum ?? nothing} max=${schema.maximum ?? nothing} placeholder=${example}
      ?required=${required} aria-describedby=${helpId} value=${text} />`;
  }
  if (kind === "text") {
    return html`<input type=${schema.format === "date" ? "date" : "text"} placeholder=${example}
      ?required=${required} aria-describedby=${helpId} .value=${text} />`;
  }
  return html`<textarea class="${kind} ${name === "prompt" ? "tall" : ""}" placeholder=${example}
    ?required=${required && kind !== "lines"} aria-describedby=${helpId} .value=${text}></textarea>`;
}
