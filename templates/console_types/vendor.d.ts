// As much of each library in libraries.json as the console uses, so that tsc needs no packages.

declare module "*/vendor/lit-html.js" {
  export function html(strings: TemplateStringsArray, ...values: unknown[]): object;
  export function svg(strings: TemplateStringsArray, ...values: unknown[]): object;
  export function render(value: unknown, container: HTMLElement | ShadowRoot): void;
  export const nothing: unique symbol;
}

declare module "*/vendor/directives/repeat.js" {
  export function repeat<T>(
    items: Iterable<T>,
    key: (item: T, index: number) => unknown,
    template: (item: T, index: number) => unknown,
  ): object;
}

declare module "*/vendor/json.js" {
  export function parse(text: string): any;
  export function stringify(value: unknown, indent?: number): string;
}

declare module "*/vendor/marked.js" {
  export class Marked {
    constructor(extension: {
      breaks: boolean;
      tokenizer: Record<string, (text: string) => false | undefined>;
      renderer: Record<string, (token: any) => string>;
    });
    lexer(text: string): { type: string; raw: string }[];
    parser(tokens: object[]): string;
  }
}

declare module "*/vendor/purify.js" {
  const purify: { sanitize(markup: string, options: object): DocumentFragment };
  export default purify;
}

declare module "*/vendor/dagre.js" {
  export class Graph {
    constructor(options: { compound: boolean });
    setGraph(label: object): void;
    setNode(name: string, label: object): void;
    setParent(name: string, parent: string): void;
    setEdge(from: string, to: string, label: object): void;
    graph(): { width: number; height: number };
    nodes(): string[];
    edges(): { v: string; w: string }[];
    node(name: string): { x: number; y: number; width: number; height: number };
    edge(from: string, to: string): { points: { x: number; y: number }[] };
  }
  export function layout(graph: Graph): void;
}
