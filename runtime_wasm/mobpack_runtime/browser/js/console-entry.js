// Defines <mob-console>. A browser may keep this file past a new deployment, so it asks the site.

const site = await (await fetch(import.meta.resolve("./site.json"), { cache: "no-cache" })).json();
await import(new URL(site.console, import.meta.url).href);

export {};
