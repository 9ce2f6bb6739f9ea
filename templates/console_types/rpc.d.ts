// The console's names for the types that are generated from the RPC table.

import type * as api from "../../runtime_wasm/mobpack_runtime/browser/js/mobpack.js";

declare global {
  type Api = typeof api;
  type Mob = api.Mob;
  type Client = Pick<api.Mob, "rpc" | "file">;
  type MobCall = <M extends string>(method: M, params?: Omit<api.ParamsOf<M>, "mob_id">) => Promise<api.ResultOf<M>>;
  type MobEvent = api.MobEvent;
  type Message = api.Message;
  type Block = api.Block;
  type LocalModel = api.LocalModel;
  type Caller = api.Caller;
  type Progress = api.Progress;
  type Pack = api.PackInfo;
  type Flow = api.FlowInfo;
  type FlowItem = api.StepInfo | api.LoopInfo;
  type Run = api.RunSummary;
  type RunReport = api.RunReport;
  type Approval = api.Approval;
  type Question = api.Question;
  type StepInfo = api.StepInfo;
  type Tokens = Pick<api.UsageRecorded, "input_tokens" | "output_tokens">;

  /** As much as events tell of a member, which may since have retired. */
  interface Member
    extends Pick<
      api.Member,
      "identity" | "profile" | "wired_to" | "generation" | "busy" | "queued" | "tokens_used" | "error" | "host"
    > {
    state: api.Member["state"] | "retired";
  }

  interface Failure {
    code?: string;
    facts?: Record<string, any>;
    message: string;
  }
}
