// What keeps a frame short and the page small, however large the team or its output.

export const REDRAW_MS = 80; // between frames that only show streamed text or a map's progress
export const REFRESH_MS = 200; // between readings of the roster
export const REFRESH_REST = 4; // or so many times as long as a reading took, if that is more
export const POLL_MS = 2000; // for runs that are driven elsewhere, and after a lost connection
export const NEWS_REST = 10; // times as long as a look at a server took, if that is more
export const RESEND_MS = 1000; // before a start or a message whose answer was lost is sent again
export const RESEND_FOR_MS = 20_000; // and then that is left to the visitor
export const REQUEST_MS = 60_000; // to a gateway, which answers a quiet stream within 25 s
export const PULSE_MS = 300; // between looks at the replies of a run that another tab drives
export const QUIET_MS = 10_000; // of a model's silence, before the page speaks of it
export const SLICE_MS = 5; // of Markdown work in one task

export const WATCHED_RUNS = 3; // each holds one of a browser's six connections to a gateway
export const PAGE = 200; // events or messages in one answer
export const ROWS = 60; // runs, members, steps or messages before "Show more"
export const GRAPH_NODES = 30; // a larger graph is drawn as a list
export const GRAPH_EDGES = 60;
export const FOLDED_CHARS = 500; // a longer prompt starts folded
export const FOLDED_LINES = 8;
export const VALUE_PARTS = 300; // a larger JSON value is shown as JSON

// Markdown is parsed about `piece` characters at a time. A piece past another limit is shown plain.
export const MARKDOWN = { piece: 4000, chars: 24_000, marks: 1500, cells: 3000, depth: 200 };
