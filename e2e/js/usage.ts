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
for await (const { kind } of run.events()) {
  if (kind.type === "text_delta") console.log(kind.delta.length);
  if (kind.type === "work_queued") console.log(kind.peer?.sender);
  // @ts-expect-error only some kinds have a delta
  console.log(kind.delta);
}
(await mob.rpc("run/retry", { run_id: run.runId })).mob_id.trim();
(await run.wait()).warnings[0].subject.trim();
(await run.wait()).error?.message.trim();

// @ts-expect-error a method takes only its own parameters
await mob.rpc("run/get", { runId: run.runId });
// @ts-expect-error a prompt is text
await mob.run({ prompt: 7 });
// @ts-expect-error an option is camelCase
await mob.configure({ providers: { openai: { api_key: "key" } } });
