// Prints the exports of the package in the given directory as Markdown. api_reference.py runs it.
import { createRequire } from "node:module";
import { resolve } from "node:path";

const root = resolve(process.argv[2]);
const ts = createRequire(`${root}/`)("typescript");
const config = ts.parseJsonConfigFileContent(ts.readConfigFile(`${root}/tsconfig.json`, ts.sys.readFile).config, ts.sys, root);
const program = ts.createProgram([`${root}/src/index.ts`], { ...config.options, typeRoots: [`${root}/node_modules/@types`] });
const checker = program.getTypeChecker();

// The rest of the exports follow these, in alphabetical order.
const FIRST = ["connect", "Client", "Session", "Job"];

const oneLine = (text) => text.replace(/\s+/g, " ").trim();
const summary = (symbol) => oneLine(ts.displayPartsToString(symbol.getDocumentationComment(checker)));
// A member that is inherited through `Omit` has no `valueDeclaration`.
const nodeOf = (symbol) => symbol.declarations[0];
const functionOf = (symbol) => [nodeOf(symbol), nodeOf(symbol).initializer].find((part) => part && ts.isFunctionLike(part));

function isPublic(symbol) {
  const node = nodeOf(symbol);
  if (!node.getSourceFile().fileName.startsWith(`${root}/src/`)) return false;
  return !ts.isPrivateIdentifier(node.name) && !(ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Private);
}

const membersOf = (type) => type.getProperties().filter(isPublic);

function signature(symbol, prefix = "") {
  const node = functionOf(symbol);
  if (!summary(symbol)) throw new Error(`${symbol.name} is public, so it needs a doc comment`);
  const generics = node.typeParameters ? `<${node.typeParameters.map((each) => each.getText())}>` : "";
  const parameters = node.parameters.map((each) => each.getText()).join(", ");
  return oneLine(`${prefix}${symbol.name}${generics}(${parameters}): ${node.type.getText()}`);
}

function field(symbol) {
  const node = nodeOf(symbol);
  const type = node.type?.getText() ?? checker.typeToString(checker.getTypeOfSymbol(symbol));
  return oneLine(`${symbol.name}${node.questionToken ? "?" : ""}: ${type}`);
}

/** A member that is an object of functions, such as `files`, is listed function by function. */
function entries(type, prefix = "") {
  return membersOf(type).flatMap((member) => {
    const { initializer } = nodeOf(member);
    if (initializer && ts.isObjectLiteralExpression(initializer)) return entries(checker.getTypeOfSymbol(member), `${member.name}.`);
    if (functionOf(member)) return `- \`${signature(member, prefix)}\`\\\n  ${summary(member)}`;
    return `- \`${field(member)}\` ${summary(member)}`.trim();
  });
}

function operations(type) {
  const names = membersOf(type).map(({ name }) => `\`${name}\``);
  return `The types of each operation's \`body\` and \`result\`, by its name: ${names.join(", ")}.`;
}

function describe(name, symbol) {
  if (symbol.flags & ts.SymbolFlags.Function) return [`\`${signature(symbol)}\``, summary(symbol)];
  const type = checker.getDeclaredTypeOfSymbol(symbol);
  if (name === "Operations") return [operations(type)];
  if (type.isUnion() || type.getCallSignatures().length > 0) {
    const flags = ts.TypeFormatFlags.InTypeAlias | ts.TypeFormatFlags.NoTruncation;
    return [summary(symbol), `\`${checker.typeToString(type, undefined, flags).replaceAll("<ArrayBufferLike>", "")}\``];
  }
  const isPlainData = membersOf(type).every((member) => !functionOf(member) && !summary(member));
  const fields = () => `Fields: ${membersOf(type).map((member) => `\`${field(member)}\``).join(", ")}.`;
  return [summary(symbol), isPlainData ? fields() : entries(type).join("\n")];
}

const index = checker.getSymbolAtLocation(program.getSourceFile(`${root}/src/index.ts`));
const exported = new Map(checker.getExportsOfModule(index).map((symbol) => [symbol.name, symbol]));
const parts = [...new Set([...FIRST, ...[...exported.keys()].sort()])].flatMap((name) => {
  const symbol = exported.get(name);
  return [`## ${name}`, ...describe(name, symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)];
});
console.log(parts.filter(Boolean).join("\n\n"));
