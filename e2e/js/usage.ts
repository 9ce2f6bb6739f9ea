// The declarations, as a TypeScript user meets them.
import { loadMob } from "../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js";

const mob = await loadMob({
  providers: { openai: { apiKey: "key" } },
  tools: [{ name: "now", description: "The time", run: () => Date.now() }],
  async *model({ messages }) {
    yield `You said ${messages.length} things`;
    yield { toolCalls: [{ name: "now" }] };
  },
});
const run = await mob.start({ prompt: "Hello", signal: AbortSignal.timeout(1000) });
for await (const { kind } of run.events()) console.log(kind.type.length);
(await run.wait()).error?.message.trim();

// @ts-expect-error a prompt is text
await mob.run({ prompt: 7 });
// @ts-expect-error an option is camelCase
await mob.configure({ providers: { openai: { api_key: "key" } } });
