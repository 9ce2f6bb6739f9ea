// `files.js` is written by the build. Paths are relative to the site's root.
declare const files: {
  abi: string;
  pyodide: string;
  stdlib: string;
  bundles: Record<string, string>;
  downloadBytes: number;
  symbols: string[];
  packHeadBytes: number;
};
export default files;
