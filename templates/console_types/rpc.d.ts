// What the console reads of the RPC table's answers.

type Api = typeof import("../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js");
type Mob = import("../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js").Mob;
type MobEvent = import("../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js").MobEvent;
type Message = import("../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js").Message;
type Progress = import("../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js").Progress;
type Block = Message["blocks"][number];

interface Client {
  rpc(method: string, params?: object): Promise<any>;
}

interface Failure {
  code?: string;
  message: string;
}

interface Pack {
  name: string;
  version: string;
  description: string;
  digest: string | null;
  signers: { name: string; fingerprint: string }[];
  powers: string[];
  unsupported: string[];
  input_schema: Record<string, any> | null;
  default_flow: string | null;
  orchestrator: string | null;
  wiring: [string, string][];
  profiles: Record<string, { model: string; description: string; count: number; tools: string[] }>;
  flows: Record<string, Flow>;
  /** Behind `mobpack serve`: the mob that it keeps open. */
  served?: { mob_id: string };
}

interface Flow {
  description: string;
  steps: Record<string, FlowItem & { role: string; branch: string | null }>;
  loops: Record<string, FlowItem & { max_iterations: number }>;
}

interface FlowItem {
  depends_on: string[];
  loop: string | null;
}

interface Run {
  run_id: string;
  mob_id: string;
  flow_id: string | null;
  status: string;
  name: string;
  digest: string | null;
  title: string;
  model: string | null;
  started_at: string;
  ended_at: string | null;
  first_cursor: number;
  error: { cause: string; message: string } | null;
}

interface RunReport extends Run {
  result: unknown;
  outputs: Record<string, unknown>;
  accounting: { usage_total: Tokens };
}

interface Tokens {
  input_tokens: number;
  output_tokens: number;
}

interface Member {
  identity: string;
  profile: string;
  state: string;
  wired_to: string[];
  generation: number;
  busy: boolean;
  queued: number;
  tokens_used: number;
  error: string | null;
  host: string | null;
}

interface Approval {
  call_id: string;
  identity: string;
  tool: string;
  arguments: string;
}
