// The part of @wllama/wllama that is used. The build puts its `wllama.js` beside `engine.js`.

export class Wllama {
  constructor(paths: { default: string }, config: object);
  setCompat(compat: null): void;
  loadModel(files: Blob[], params: object): Promise<void>;
  createChatCompletion(request: object): Promise<AsyncIterable<object>>;
  getLoadedContextInfo(): { success: boolean };
  exit(): Promise<void>;
}
