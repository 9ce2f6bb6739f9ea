// Forms made from a schema, such as a pack's input schema. The runtime does the real checking.

import { html, nothing } from "./vendor/lit-html.js";
import { parse, stringify } from "./vendor/json.js";
import { repeat } from "./vendor/directives/repeat.js";
import { FileChoice } from "./file-field.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} id Unique on the page.
 * @property {"text" | "prose" | "number" | "choice" | "flag" | "lines" | "json"} kind
 * @property {Record<string, any>} schema
 * @property {boolean} required
 * @property {string} text What the control holds.
 * @property {boolean} [isGuessed] No schema says whether it is required.
 * @property {FileChoice} [choice] In place of a text, for an input that takes files.
 */

const PROMPT = { type: "string", title: "Prompt", examples: ["What should the team work on?"] };

const ANY_PARAM = "*";

const OTHERS = { title: "Parameters, as a JSON object", examples: [{ region: "eu" }] };

/** @type {Record<string, string>} */
const YES_NO = { true: "Yes", false: "No" };

const TYPING = ["type", "enum", "const", "anyOf", "oneOf", "allOf"];

let fieldsMade = 0;

export class InputForm {
  /** @type {Field[]} */
  fields = [];
  /** @type {Field | null} For a team that takes parameters of any name. */
  others = null;
  /** @type {string | null} */
  flow = null;
  #pack;

  /**
   * @param {Pack} pack
   * @param {import("./drafts.js").FormDraft} [draft]
   */
  constructor(pack, draft) {
    this.#pack = pack;
    this.choose(draft?.flow ?? null);
    const texts = new Map(Object.entries(draft?.texts ?? {}));
    for (const field of this.#all) field.text = texts.get(field.name) ?? field.text;
  }

  get #all() {
    return this.others ? [...this.fields, this.others] : this.fields;
  }

  /** What the visitor has typed. @returns {import("./drafts.js").FormDraft} */
  get draft() {
    const changed = this.#all.filter((field) => field.text !== firstText(field));
    return { flow: this.flow, texts: Object.fromEntries(changed.map(({ name, text }) => [name, text])) };
  }

  /** Take the checked pack in place of the page's outline of it. @param {Pack} pack */
  fit(pack) {
    this.#pack = pack;
    this.choose(this.flow);
  }

  /** A field that stays keeps what it holds. @param {string | null} flow */
  choose(flow) {
    const { flows, default_flow } = this.#pack;
    this.flow = flow !== null && Object.hasOwn(flows, flow) ? flow : (default_flow ?? Object.keys(flows).at(0) ?? null);
    const before = this.#all;
    /** @param {Field} field */
    const kept = (field) => {
      const old = before.find(({ name }) => name === field.name);
      if (!old) return field;
      if (stringify([old.schema, old.required]) === stringify([field.schema, field.required])) return old;
      field.choice?.add(old.choice?.files ?? []);
      return Object.assign(field, { text: old.text || field.text });
    };
    const { fields, takesOthers } = inputsOf(this.#pack, this.flow);
    this.fields = fields.map(kept);
    this.others = takesOthers ? kept(fieldOf(ANY_PARAM, OTHERS, false)) : null;
  }

  /** @param {import("./earlier-input.js").Input} input */
  fill({ params, files }) {
    const rest = new Map(Object.entries(params));
    for (const field of this.fields) {
      const value = rest.get(field.name);
      if (field.choice) field.choice.add([value ?? []].flat().flatMap((path) => files.get(path) ?? []));
      else field.text = textOf(field.kind, value);
      rest.delete(field.name);
    }
    if (this.others && rest.size) this.others.text = stringify(Object.fromEntries(rest));
  }

  /** Throws an Error that names the field. */
  params() {
    const others = this.others?.text.trim() ? valueOf(this.others) : {};
    if (others?.constructor !== Object) throw new Error("the parameters must be a JSON object");
    return { ...valuesOf(this.fields.filter((field) => !field.choice)), ...others };
  }

  get fileFields() {
    return this.fields.filter((field) => field.choice);
  }

  files() {
    return Object.fromEntries(this.fileFields.map(({ name, choice }) => [name, choice?.files]));
  }

  /** Show an error by the files that it is about. Returns their field, if any. @param {Failure | null} error */
  blame(error) {
    const { name, file } = error?.facts ?? {};
    const hasFile = (/** @type {Field} */ { choice }) => choice?.files.some((each) => each.name === file);
    const blamed = this.fileFields.find((field) => field.name === name) ?? this.fileFields.find(hasFile);
    for (const field of this.fields) {
      if (field.choice) field.choice.error = field === blamed ? error : null;
    }
    return blamed;
  }

  view() {
    return html`${keyedViews(this.fields)}
    ${
      this.others
        ? html`<details ?open=${Boolean(this.others.text)}>
            <summary>More parameters</summary>${keyedViews([this.others])}
          </details>`
        : nothing
    }`;
  }
}

/** A control must not pass what it holds on to another field. @param {Field[]} fields */
const keyedViews = (fields) => repeat(fields, (field) => field.id, fieldView);

/**
 * What the schema names, or else what the flow reads. A chat's lead is given all that there is.
 * @type {(pack: Pack, flow: string | null) => {fields: Field[], takesOthers: boolean}}
 */
function inputsOf({ input_schema, flows }, flow) {
  const named = fieldsOf(input_schema ?? {});
  for (const field of named) {
    const takesSeveral = field.schema.items?.format === "file";
    if (takesSeveral || field.schema.format === "file") field.choice = new FileChoice(takesSeveral);
  }
  if (named.length) return { fields: named, takesOthers: false };
  if (flow === null) return { fields: [fieldOf("prompt", PROMPT, !input_schema)], takesOthers: Boolean(input_schema) };
  const { [ANY_PARAM]: readsAll, ...read } = flows[flow].params;
  const fields = Object.entries(readsAll ? { prompt: "text", ...read } : read).map(([name, kind]) => {
    const schema = kind === "json" ? {} : name === "prompt" ? PROMPT : { type: "string" };
    return { ...fieldOf(name, schema, false), isGuessed: true };
  });
  // Such a schema may demand what no step reads.
  return { fields, takesOthers: Boolean(readsAll || input_schema) };
}

/** One for each property that the schema names. @param {Record<string, any>} root */
export function fieldsOf(root) {
  const schema = resolved(root, root);
  return Object.entries(schema.properties ?? {}).map(([name, property]) =>
    fieldOf(name, resolved(property, root), [schema.required].flat().includes(name)),
  );
}

/** An optional field that is empty is left out. @param {Field[]} fields */
export function valuesOf(fields) {
  const filled = fields.filter((field) => field.text.trim() || field.required);
  return Object.fromEntries(filled.map((field) => [field.name, valueOf(field)]));
}

/**
 * Follows one local `$ref`, and looks through "this or null".
 * @type {(schema: any, root: any) => Record<string, any>}
 */
export function resolved(schema, root) {
  const options = (schema.anyOf ?? schema.oneOf)?.filter(
    (/** @type {any} */ s) => s.type !== "null",
  );
  if (options?.length === 1) schema = { ...options[0], ...schema };
  if (!schema.$ref?.startsWith("#/")) return Object(schema);
  const path = /** @type {string[]} */ (schema.$ref.split("/").slice(1));
  return { ...path.reduce((at, key) => at?.[key], root), ...schema };
}

/** @type {(name: string, schema: Record<string, any>, required: boolean) => Field} */
export function fieldOf(name, schema, required) {
  const field = { name, id: `field-${++fieldsMade}`, kind: kindOf(name, schema), schema, required, text: "" };
  return { ...field, text: firstText(field) };
}

/** @param {Field} field */
function firstText({ kind, schema, required }) {
  return textOf(kind, schema.default ?? (kind === "flag" && required ? false : undefined));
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

/** @param {Field} field */
export function fieldView(field) {
  const { kind, schema } = field;
  const optional = !field.required && !field.isGuessed && schema !== PROMPT && schema !== OTHERS;
  const label = html`${labelOf(field)} ${optional ? html`<small>optional</small>` : nothing}`;
  if (field.choice) {
    const hint = schema.description ? html`<p class="hint">${schema.description}</p>` : nothing;
    return field.choice.view(field.id, label, hint);
  }
  const format = { lines: "One on each line.", json: schema === OTHERS ? "" : "As JSON." }[String(kind)];
  const help = [schema.description, format].filter(Boolean).join(" ");
  const helpId = help ? `${field.id}-help` : nothing;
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
  return html`<div>
    <label class="field" @input=${(/** @type {any} */ e) => (field.text = e.target.value)}>
      <span>${label}</span>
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
        const label = typeof option === "string" ? option : (YES_NO[value] ?? value);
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
