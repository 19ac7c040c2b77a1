// Writes src/api.ts from the OpenAPI document of the built server: `npm run generate`.
import { writeFileSync } from "node:fs";

import { serve } from "../test/support.js";
import { typesOf } from "./openapi-types.js";

const server = await serve();
try {
  writeFileSync(new URL("../src/api.ts", import.meta.url), typesOf(await server.openapi()));
} finally {
  await server.stop();
}
