// Turns an OpenAPI document into TypeScript. The output does not depend on the document's key order.

const SCALARS = { string: "string", integer: "number", number: "number", boolean: "boolean", null: "null" };

const sorted = (object) => Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1));
const indent = (text) => text.replace(/^(?=.)/gm, "  ");
const comment = (text) => (text ? `/** ${text.replaceAll("*/", "*\\/")} */\n` : "");
const block = (members) => `{\n${indent(members.join("\n"))}\n}`;

/** `names` maps the type of each object that the document names to that name. */
function typeOf(schema, names) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if ("const" in schema) return JSON.stringify(schema.const);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  const choices = Array.isArray(schema.type)
    ? schema.type.map((type) => ({ ...schema, type }))
    : !schema.type && (schema.anyOf ?? schema.oneOf);
  if (choices) return choices.map((choice) => typeOf(choice, names)).join(" | ");
  if (schema.allOf) return schema.allOf.map((part) => typeOf(part, names)).join(" & ");
  if (schema.type === "array") {
    const item = typeOf(schema.items ?? {}, names);
    return /^\w+$/.test(item) ? `${item}[]` : `Array<${item}>`;
  }
  // The server writes a nested object out in full, even where the document has a name for it.
  if (schema.type === "object") return names.get(objectOf(schema, new Map())) ?? objectOf(schema, names);
  if (schema.type === undefined) return "unknown";
  if (schema.type in SCALARS) return SCALARS[schema.type];
  throw new Error(`no TypeScript type is known for the schema ${JSON.stringify(schema)}`);
}

function objectOf({ properties, required = [], additionalProperties }, names) {
  const members = sorted(properties ?? {}).map(([name, member]) => {
    const key = /^[a-z_]\w*$/i.test(name) ? name : JSON.stringify(name);
    return `${comment(member.description)}${key}${required.includes(name) ? "" : "?"}: ${typeOf(member, names)};`;
  });
  if (members.length > 0) return block(members);
  if (additionalProperties === false) return "Record<string, never>";
  return `Record<string, ${typeof additionalProperties === "object" ? typeOf(additionalProperties, names) : "unknown"}>`;
}

const jsonOf = (message) => message?.content?.["application/json"]?.schema;

/** Every operation of the document, by its ID. */
export function operationsOf(document) {
  const all = Object.values(document.paths).flatMap(Object.values);
  return Object.fromEntries(all.map((operation) => [operation.operationId, operation]));
}

export function typesOf(document) {
  const schemas = sorted(document.components.schemas);
  const hasMembers = (schema) => Object.keys(schema.properties ?? {}).length > 0;
  const named = schemas.filter(([, schema]) => hasMembers(schema));
  const names = new Map(named.map(([name, schema]) => [objectOf(schema, new Map()), name]));
  const declarations = schemas.map(([name, schema]) =>
    hasMembers(schema)
      ? `${comment(schema.description)}export interface ${name} ${objectOf(schema, names)}`
      : `${comment(schema.description)}export type ${name} = ${typeOf(schema, names)};`,
  );
  const operations = sorted(operationsOf(document)).flatMap(([id, { requestBody, responses }]) => {
    const [body, result] = [jsonOf(requestBody), jsonOf(responses[200])];
    if (!body || !result) return [];
    return `${id}: ${block([`body: ${typeOf(body, new Map())};`, `result: ${typeOf(result, names)};`])};`;
  });
  const parts = [
    "// Generated from the server's /openapi.json by `npm run generate`. Do not edit it.",
    ...declarations,
    `${comment("The operations that take and give JSON.")}export interface Operations ${block(operations)}`,
  ];
  return `${parts.join("\n\n")}\n`;
}
