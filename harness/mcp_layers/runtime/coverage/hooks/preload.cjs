// Node runs this before a server that is being measured. When the process ends, it writes down which of the server's own lines ran.
// It asks V8 directly, because NODE_V8_COVERAGE writes nothing after a signal, and reads the source maps of every library.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");

const LAUNCHERS = new Set(["npm", "pnpm", "yarn", "corepack", "tsx", "ts-node", "nodemon", "cross-env", "dotenv-cli", "vite-node"]);
const INSTALLED = /(^|[\\/])(node_modules|\.yarn|\.pnp\.[\w.]+)([\\/]|$)/;
const COMMENTS = /^[ \t]*\/\*[\s\S]*?\*\/|(?<=^|[\s;{}])\/\/.*$|^#!.*$/gm;
const WORDS = /[\p{L}\p{N}_$]+|["'`]/gu;
const SIGNS_OF_A_BUNDLE = /^\/\/ (\.\.\/)*node_modules\/|__webpack_require__/m;
const RELATIVE_IMPORTS = /\b(?:from|import|require)\s*\(?\s*["'`](\.\.?\/[^"'`\n]+)["'`]/g;
const MINIFIED_LINE = 1000;

function isOwnPart(file, place) {
  const rest = path.relative(place, file);
  return rest.split(path.sep)[0] !== ".." && !path.isAbsolute(rest) && !INSTALLED.test(rest);
}

/** The folder of this process's program, if the target's command names it and it is no mere launcher. */
function programNamedIn(command) {
  const given = process.argv[1];
  if (!given || !fs.existsSync(given)) return null;
  const script = fs.realpathSync(given);
  let folder = path.dirname(script);
  let name;
  // A package.json without a name only says which kind of modules a folder holds.
  for (let above = folder; !name && above !== path.dirname(above); above = path.dirname(above)) {
    const manifest = path.join(above, "package.json");
    name = fs.existsSync(manifest) && JSON.parse(fs.readFileSync(manifest, "utf8")).name;
    if (name) folder = above;
  }
  const isNamed = command.includes(path.basename(given)) || (name && command.includes(name));
  return isNamed && !LAUNCHERS.has(name) ? folder : null;
}

/** A script's source map with the address that its paths start from, or null. */
function sourceMapOf(file, text) {
  const address = [...text.matchAll(/\/\/[#@] sourceMappingURL=(\S+)\s*$/gm)].at(-1)?.[1];
  if (!address) return null;
  try {
    const isInline = address.startsWith("data:");
    const base = isInline ? pathToFileURL(file) : new URL(address, pathToFileURL(file));
    const payload = JSON.parse(isInline ? Buffer.from(address.slice(address.indexOf(",") + 1), "base64") : fs.readFileSync(base));
    const paths = payload.sources.map((source) => sourcePath(payload.sourceRoot, source, base));
    const texts = new Map(paths.map((source, at) => [source, payload.sourcesContent?.[at]]));
    // A published package often has the maps without the sources.
    if (!paths.some((source) => texts.get(source) || fs.existsSync(source))) return null;
    return { texts, entries: new (require("node:module").SourceMap)({ ...payload, sources: paths }) };
  } catch {
    return null;
  }
}

function sourcePath(root, source, base) {
  if (source.startsWith("file:")) return fileURLToPath(source);
  // webpack names a source by its path in the project.
  if (source.startsWith("webpack://")) return path.resolve(source.replace(/^webpack:\/\/[^/]*\//, ""));
  return path.resolve(path.dirname(fileURLToPath(base)), root ?? "", source);
}

/** For each character of a script, whether it ran. V8 lists a range before those inside it. */
function charactersThatRan(text, functions) {
  const ran = new Uint8Array(text.length);
  for (const { ranges } of functions) {
    for (const { startOffset, endOffset, count } of ranges) ran.fill(count ? 1 : 0, startOffset, endOffset);
  }
  return ran;
}

/** Calls `note` with the file and line of each word in a script, and whether it ran. */
function forEachWord(file, text, map, functions, note) {
  const ran = charactersThatRan(text, functions);
  const code = text.replace(COMMENTS, (comment) => comment.replace(/[^\n]/g, " "));
  let offset = 0;
  code.split("\n").forEach((line, number) => {
    for (const { index } of line.matchAll(WORDS)) {
      const entry = map ? map.entries.findEntry(number, index) : { generatedLine: number, originalSource: file, originalLine: number };
      // An entry from an earlier line means that a compiler has added this word.
      if (entry.generatedLine === number && entry.originalSource) note(entry.originalSource, entry.originalLine + 1, ran[offset + index]);
    }
    offset += line.length + 1;
  });
}

/** The text that V8 ran. The debugger is slow to start, so it is asked only if a loader such as tsx has changed the file's text. */
function textThatRan(ask, file, { scriptId, functions }) {
  const saved = fs.readFileSync(file, "utf8");
  if (saved.length === functions[0].ranges[0].endOffset) return saved;
  ask("Debugger.enable");
  return ask("Debugger.getScriptSource", { scriptId }).scriptSource;
}

/** The JavaScript files that a script imports by a relative path, perhaps only when a tool is called. */
function importedBy(script, text) {
  const { resolve } = require("node:module").createRequire(script);
  const found = [];
  for (const [, name] of text.replace(COMMENTS, "").matchAll(RELATIVE_IMPORTS)) quietly(() => found.push(resolve(name)));
  return found.filter((file) => /\.[cm]?js$/.test(file));
}

/** Returns a function that tells whether this process has only started another program, and taken no requests itself. */
function watchForALauncher() {
  let input;
  let hasListened = false;
  const stdin = Object.getOwnPropertyDescriptor(process, "stdin");
  Object.defineProperty(process, "stdin", { ...stdin, get: () => (input = stdin.get.call(process)) });
  const { prototype } = require("node:net").Server;
  const { listen } = prototype;
  prototype.listen = function (...given) {
    hasListened = true;
    return listen.apply(this, given);
  };
  return () => process.moduleLoadList.includes("NativeModule child_process") && !hasListened && !input?.readableDidRead;
}

function ownLines(ask, { roots, command }, isLauncher) {
  const program = programNamedIn(command);
  const inProject = (file) => roots.some((root) => isOwnPart(file, root));
  const isOwn = (file) => inProject(file) || (program !== null && isOwnPart(file, program));
  const scripts = ask("Profiler.takePreciseCoverage").result.map(({ url, ...rest }) => ({
    script: url.startsWith("file:") ? fileURLToPath(url) : url,
    ...rest,
  }));
  const known = new Set(scripts.map(({ script }) => script));

  const files = new Map();
  // The list grows by the scripts that were never loaded. They have no id.
  for (const { scriptId, script, functions } of scripts) {
    if (!path.isAbsolute(script) || script === __filename) continue;
    // Unless it is installed, a script that is not the server's own can still have been compiled from its sources.
    if ((INSTALLED.test(script) && !isOwn(script)) || !fs.existsSync(script)) continue;
    const text = scriptId ? textThatRan(ask, script, { scriptId, functions }) : fs.readFileSync(script, "utf8");
    const map = sourceMapOf(script, text);
    if (!map && !isOwn(script)) continue;
    const isBundle = !map && (SIGNS_OF_A_BUNDLE.test(text) || text.length / text.split("\n").length > MINIFIED_LINE);
    if (isBundle && !scriptId) continue;
    for (const imported of importedBy(script, text)) {
      if (!known.has(imported)) scripts.push({ script: imported, functions: [] });
      known.add(imported);
    }
    forEachWord(script, text, map, functions, (file, line, ran) => {
      if (!files.has(file)) {
        const source = (!fs.existsSync(file) && map?.texts.get(file)) || null;
        files.set(file, isOwn(file) && { path: file, inProject: inProject(file), isBundle, source, code: new Set(), reached: new Set() });
      }
      const own = files.get(file);
      if (own) own.code.add(line);
      if (own && ran) own.reached.add(line);
    });
  }
  return [...files.values()].filter(Boolean).map((file) => ({ ...file, isLauncher, code: [...file.code], reached: [...file.reached] }));
}

function start(ordersFile) {
  const orders = JSON.parse(fs.readFileSync(ordersFile, "utf8"));
  const session = new (require("node:inspector").Session)();
  session.connect();
  /** A session on the same thread is answered at once. */
  function ask(method, parameters) {
    let answer;
    session.post(method, parameters, (error, result) => (answer = result));
    return answer;
  }
  ask("Profiler.enable");
  ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

  // The draft of a process stays behind if it is killed, and so tells of the loss. In a sandbox, two can have the same id.
  const record = path.join(path.dirname(ordersFile), `${Math.random().toString(36).slice(2)}.node`);
  const { isMainThread } = require("node:worker_threads");
  if (isMainThread) fs.writeFileSync(`${record}-draft`, "");
  const isLauncher = isMainThread ? watchForALauncher() : () => false;
  let isWritten = false;
  function write() {
    if (isWritten) return;
    isWritten = true;
    quietly(() => {
      fs.writeFileSync(`${record}-draft`, JSON.stringify(ownLines(ask, orders, isLauncher())));
      fs.renameSync(`${record}-draft`, record);
    });
    session.disconnect();
  }
  process.on("exit", write);
  for (const signal of isMainThread ? ["SIGTERM", "SIGBREAK"] : []) {
    // This listener is gone by the time that it runs, so the signal then has the effect that it would have had without us.
    process.prependOnceListener(signal, () => {
      write();
      if (!process.listenerCount(signal)) process.kill(process.pid, "SIGTERM");
    });
  }
}

/** Whatever goes wrong here, the server has to run as it would without us. */
function quietly(work) {
  try {
    work();
  } catch {}
}

if (process.env.MCP_LAYERS_COVERAGE && !process.versions.bun && !process.versions.deno) {
  quietly(() => start(process.env.MCP_LAYERS_COVERAGE));
}
