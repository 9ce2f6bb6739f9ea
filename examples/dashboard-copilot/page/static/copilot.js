// Gives the team three tools that work on this page, and hands the team to <mob-console>.

import { loadMob } from "../../mobpack.js";
import { highlight, region, services } from "./dashboard.js";

const ONE_SERVICE = {
  type: "object",
  required: ["service"],
  properties: { service: { type: "string" } },
};

// What a tool throws goes to the model, which can then correct itself.
function find(name) {
  const service = services().find((service) => service.name === name);
  if (!service) throw new Error(`there is no service ${name}; call read_dashboard for the names`);
  return service;
}

const tools = [
  {
    name: "read_dashboard",
    description: "The region that the reader has chosen, and each service's present figures.",
    readOnly: true,
    run: () => ({
      region: region(),
      services: services().map(({ errors, ...rest }) => ({ ...rest, errorPercent: errors.at(-1) })),
    }),
  },
  {
    name: "read_history",
    description: "One service's error percentage in each of the last 12 hours, oldest first.",
    inputSchema: ONE_SERVICE,
    readOnly: true,
    run: ({ service }) => find(service).errors,
  },
  {
    name: "highlight_service",
    description: "Mark one service's row on the page.",
    inputSchema: ONE_SERVICE,
    idempotent: true,
    run({ service }) {
      highlight(find(service).name);
      return "highlighted";
    },
  },
];

const element = document.querySelector("mob-console");
element.mob = loadMob({ tools, onProgress: (progress) => (element.progress = progress) });
await import("../../mob-console.js");
