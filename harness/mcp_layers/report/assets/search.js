// Finds words in the entries of the list, and shows where they were found.

const EXCERPT_MARGIN = 40;
let indexed;

/** Gives each entry and each tool its `texts`, by label. It unpacks all the evidence, so it waits for the first search. */
function indexEntries() {
  return (indexed ??= Promise.all([...entries.map(indexEntry), ...run.targets.flatMap((target) => target.tools.map(indexTool))]));
}

async function indexEntry(entry) {
  const { check, subject, message, target } = entry;
  const { requirement: rule, spec: source, ...fields } = (await detail(entry.fields)) ?? {};
  entry.texts = { check, message, subject, target: target.name, ...fields, rule, source };
  for (const [label, text] of isFinding(entry) ? await evidenceTexts(entry, true) : []) {
    if (text) entry.texts[label] = entry.texts[label] ? `${entry.texts[label]}\n${text}` : text;
  }
}

async function indexTool(tool) {
  const { definition, calls = [] } = (await detail(tool.story)) ?? {};
  const all = (part) => calls.map(part).join("\n");
  tool.texts = {
    name: tool.name, arguments: all((call) => call.arguments), result: all((call) => call.result),
    "its API": all((call) => upstreamText(call.upstream)), definition,
  };
}

/** A pattern for each word of a search. */
function patternsOf(search) {
  return search.split(/\s+/).filter(Boolean).map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
}

function matches(entry, patterns) {
  return patterns.every((pattern) => Object.values(entry.texts).some((text) => text && pattern.test(text)));
}

function highlighted(text, patterns) {
  if (!patterns.length) return text;
  const any = new RegExp(`(${patterns.map(({ source }) => source).join("|")})`, "i");
  return text.split(any).map((part, at) => (at % 2 ? h("mark", part) : part));
}

/** For the words that an entry's own line does not show, the places that hold them. */
function excerpts(entry, patterns) {
  const shown = [entry.check ?? entry.name, entry.message ?? ""];
  return patterns.map((pattern) => {
    if (shown.some((text) => pattern.test(text))) return null;
    const [label, text] = Object.entries(entry.texts).find(([, text]) => text && pattern.test(text));
    const { index, 0: word } = text.match(pattern);
    const [start, end] = [Math.max(0, index - EXCERPT_MARGIN), index + word.length + EXCERPT_MARGIN];
    shown.push((start ? "…" : "") + text.slice(start, end) + (end < text.length ? "…" : ""));
    return h("small.excerpt", `${label}: `, highlighted(shown.at(-1), patterns));
  });
}
