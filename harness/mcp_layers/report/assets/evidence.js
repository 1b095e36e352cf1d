// One finding in full: its fields, and the exchange, log, conversation or curl script that shows it.

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?(?:\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g;
const LINE_CHARACTERS = 66;
const LOG_LINES = 20;
const SHAPE_ONLY = "Only its shape is shown. Nobody declared this request, and the server, which this run did not start, may hold real data.";
const CUT_OFF = {
  all: "once it had sent the request", nothing: "before it had sent anything",
  "half the body": "when it had sent half the body", "half the headers": "when it had sent half the headers",
};
const NO_ROOM = "This report had no room for the rest of this entry. The JSON result has all of it.";

/** Indents JSON token by token. Printing a parsed value would turn 126.0 into 126, and hide a repeated key. */
function wireText(text) {
  try {
    JSON.parse(text);
  } catch {
    // A long message is kept only in part.
    if (!/^\{".*…$/.test(text)) return h("pre.text", text);
  }
  const tokens = text.match(JSON_TOKEN);
  const shown = h("pre.text");
  // For each open object or array, whether it stays on one line.
  const inline = [];
  const add = (...parts) => shown.lastChild.append(...parts);
  function gap(space) {
    if (inline.at(-1)) return add(space);
    const indent = 2 * Math.min(inline.length, 12);
    shown.append(h("", " ".repeat(indent)));
    // A line that wraps goes on under its own start.
    Object.assign(shown.lastChild.style, { paddingLeft: `${indent + 2}ch`, textIndent: `-${indent + 2}ch` });
  }
  gap();
  tokens.forEach((token, at) => {
    if (token === "{" || token === "[") {
      inline.push(inline.at(-1) || fits(tokens, at, LINE_CHARACTERS - shown.lastChild.textContent.length));
      add(token);
      gap("");
    } else if (token === "}" || token === "]") {
      if (!inline.pop()) gap("");
      add(token);
    } else if (token === ",") {
      add(token);
      gap(" ");
    } else if (token.endsWith(":")) add(h("span.key", token), " ");
    else add(h(token.startsWith('"') ? "span.string" : "span.literal", token));
  });
  return shown;
}

/** Whether the object or array that opens at this token fits in this many characters. */
function fits(tokens, at, room) {
  for (let depth = 0; room > 0 && at < tokens.length; room -= tokens[at++].length + 1) {
    depth += { "{": 1, "[": 1, "}": -1, "]": -1 }[tokens[at]] ?? 0;
    if (!depth) return true;
  }
  return false;
}

function headerList(headers) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  return lines.length > 0 && folded(".headers", counted(lines.length, "header"), () => h("pre.text", lines.join("\n")));
}

/** Such as "tools/call add". The text may be cut, or not be JSON at all. */
function titleOf({ sent, http }) {
  const [, method] = sent.match(/"method": ?"([^"]{1,80})"/) ?? [];
  const [, subject] = (/^(tools\/call|resources\/read|prompts\/get)$/.test(method) && sent.match(/"(?:name|uri)": ?"([^"]{1,80})"/)) || [];
  return [method ?? http?.method, subject].filter(Boolean).join(" ");
}

/** Why an exchange shows no reply. */
function silence({ client, http, ending, cut_off }) {
  if (cut_off) return `Our client hung up on purpose, ${CUT_OFF[cut_off] ?? cut_off}, and did not wait for a reply.`;
  if (client === "witness") return "The SDK made no message of what it got.";
  return ending ? `Nothing: ${ending.replace(/\.$/, "")}.` : http?.status ? "No body." : "Nothing.";
}

function exchangeView(exchange) {
  const { client, transport, revision, sent, received, http, seconds, cut_off, shape_only } = exchange;
  const how = [{ sdk: "FastMCP client", witness: "by the SDK" }[client], transport, revision].filter(Boolean).join(" · ");
  const status = http && (http.status ? `HTTP ${http.status}` : !cut_off && "no HTTP response");
  return h(".exchange",
    h(".side",
      h(".caption", h("b", "→ Sent"), http && h("code", `${http.method} ${http.url}`), h("span.quiet", how)),
      http && headerList(http.headers),
      sent ? wireText(sent) : h("p.quiet", http ? "No body." : "Nothing: the server spoke unasked.")),
    h(".side",
      h(".caption", h("b", "← Received"), status && h("code", status), h("span.quiet", duration(seconds))),
      http && headerList(http.reply_headers),
      http?.event_fields.length > 0 && h("pre.text", http.event_fields.join("\n")),
      received.length ? received.map(wireText) : h("p.quiet", silence(exchange)),
      shape_only && h("small", SHAPE_ONLY)));
}

function stepHeading(number, name, title) {
  return h("h4.step", number && h("span.number", String(number)), name && h("span.name", name), title && h("code", title));
}

/** Named steps, in the order in which they were sent. What only opened the session is folded, wherever it falls. */
function exchangesView({ earlier_steps, opening, exchanges }) {
  const steps = [];
  for (const exchange of [...opening, ...exchanges].sort((one, other) => one.started - other.started)) {
    if (!opening.includes(exchange)) steps.push(exchange);
    else if (Array.isArray(steps.at(-1))) steps.at(-1).push(exchange);
    else steps.push([exchange]);
  }
  // The new server was there before its session was opened.
  const startsAServer = (at) => (Array.isArray(steps[at]) ? steps[at + 1]?.on_a_new_server : steps[at].on_a_new_server && !Array.isArray(steps[at - 1]));
  const isASequence = exchanges.length > 1 || earlier_steps.length > 0;
  let number = 0;
  function heading(exchange) {
    // All the requests of a login's broken step are that one step.
    const counts = !earlier_steps.length || exchange.step;
    return isASequence && stepHeading(counts && ++number, exchange.step, titleOf(exchange));
  }
  return [
    earlier_steps.map((line) => stepHeading(++number, line)),
    steps.map((step, at) => [
      startsAServer(at) && stepHeading(++number, "new server"),
      Array.isArray(step)
        ? folded(".opening", `The session's opening: ${counted(step.length, "message")}`, () => step.map(exchangeView))
        : [heading(step), exchangeView(step)],
    ]),
  ];
}

/** A log ends with its point, so its start is folded. A line that wraps goes on under its own start. */
function logView(log) {
  const lines = log.trimEnd().split("\n");
  const shown = (some) => h("pre.text.log", some.map((line) => h("", line || " ")));
  const earlier = lines.slice(0, -LOG_LINES);
  return [earlier.length > 0 && folded(".headers", counted(earlier.length, "earlier line"), () => shown(earlier)), shown(lines.slice(-LOG_LINES))];
}

function curlView({ serve, script, variables, why_not }) {
  if (why_not) return h("p", `There is no script. ${why_not} The command at `, h("code", "rerun"), " shows the fault again.");
  const names = Object.entries(variables).map(([name, meaning], at) => [at > 0 && ", and ", h("code", name), ` to ${meaning}`]);
  return h("ol.steps",
    h("li", serve ? ["Start the server. It prints its URL.", command(serve)] : "Start the server."),
    h("li", "In another terminal, set ", names, ". Then run:", command(script)));
}

function speaker(turn) {
  return turn.is_error ? "tool error" : turn.role === "assistant" ? "model" : turn.role;
}

function conversationView(turns) {
  return h("ol.conversation", turns.map((turn) =>
    h(`li.${turn.role}${turn.is_error ? ".is-error" : ""}`,
      h("span.role", speaker(turn)),
      h("",
        turn.text && h("pre.said", turn.text),
        turn.calls.map((call) => h("pre.call", h("b", call.name), `(${JSON.stringify(call.arguments)})`)),
        !turn.text && !turn.calls.length && h("span.quiet", "nothing")))));
}

function tellingTrial(trials) {
  return trials.find((trial) => !trial.passed) ?? trials[0];
}

function trialsOf(finding) {
  return detail(finding.target.scenarios.find((scenario) => scenario.item === finding.item)?.trials);
}

function trialsView(trials) {
  const telling = tellingTrial(trials);
  return trials.map((trial, at) => {
    const tokens = trial.input_tokens + trial.output_tokens > 0 && `${trial.input_tokens} tokens in, ${trial.output_tokens} out`;
    const summary = [
      mark(trial.passed ? "passed" : "failed"),
      h("span.what", h("b", `Trial ${at + 1}`), trial.check && h("code", trial.check), trial.message),
      h("span.where", [tokens, duration(trial.seconds)].filter(Boolean).join(" · ")),
    ];
    return folded(".row", summary, () => conversationView(trial.conversation), trial === telling);
  });
}

/** The requests that the server sent to its API, each with the stand-in's reply. */
function upstreamText(records) {
  const shown = ({ request, body, status, reply, source }) => [request, body, `→ ${status ?? "reset"} (${source})`, reply];
  return records.map((record) => shown(record).filter(Boolean).join("\n")).join("\n\n");
}

async function evidenceView(finding, open = true) {
  const trials = await trialsOf(finding);
  const evidence = finding.evidence === undefined ? {} : await detail(finding.evidence);
  if (!evidence) return h("p.quiet", NO_ROOM);
  const pages = [
    trials && ["Conversation", () => h(".rows", trialsView(trials))],
    !trials && evidence.conversation?.length && ["Conversation", () => conversationView(evidence.conversation)],
    (evidence.exchanges?.length || evidence.earlier_steps?.length) && ["Exchange", () => exchangesView(evidence)],
    evidence.upstream?.length && ["Its API", () => h("pre.text", upstreamText(evidence.upstream))],
    evidence.detail && [finding.layer === "layer1" ? "Failure" : "Detail", () => h("pre.text", evidence.detail)],
    evidence.log?.trim() && ["Log", () => logView(evidence.log)],
    evidence.curl && ["curl", () => curlView(evidence.curl)],
  ].filter(Boolean);
  // When the server said nothing, its log tells more than the exchange.
  const silent = !evidence.earlier_steps?.length && evidence.exchanges?.every(({ received, http }) => !received.length && !http?.status);
  if (silent && pages[0]?.[0] === "Exchange") pages.sort(([one], [other]) => (other === "Log") - (one === "Log"));
  return [
    finding.revisions && h("dl.fields", field("seen on", finding.revisions.join(", "))),
    pages.length > 0 && tabs(pages, open),
  ];
}

/** Marks where `text` departs from `other`, if the two are mostly alike. */
function difference(text, other = "") {
  const [mine, theirs] = [[...text], [...other]];
  const shorter = Math.min(mine.length, theirs.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && mine[head] === theirs[head]) head++;
  while (head + tail < shorter && mine.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  if (head + tail < Math.max(8, mine.length / 2, theirs.length / 2)) return text;
  const end = mine.length - tail;
  return [mine.slice(0, head).join(""), end > head && h("mark", mine.slice(head, end).join("")), mine.slice(end).join("")];
}

function field(label, value) {
  return [h("dt", label), h("dd", value)];
}

function fieldsView({ at, expected, actual, "see also": related, hint, rerun, requirement, spec }) {
  const source = /^https:\/\//.test(spec) && h("a", { href: spec, target: "_blank", rel: "noreferrer" }, "Source ↗");
  return h("dl.fields",
    at && field("at", h("code", at)),
    expected && field("expected", h("pre.expected", difference(expected, actual))),
    actual && field("actual", h("pre.actual", difference(actual, expected))),
    related && field("see also", h("pre.actual", related)),
    hint && field("hint", prose(hint)),
    rerun && field("rerun", command(rerun)),
    (requirement || source) && field("rule", [h("span.quiet", prose(requirement)), " ", source]));
}

/** A finding's evidence as pairs of a label and a text. A search wants it `whole`, with the headers and every trial. */
async function evidenceTexts(finding, whole) {
  const { earlier_steps = [], opening = [], exchanges = [], conversation = [], upstream = [], detail: more, log } =
    (await detail(finding.evidence)) ?? {};
  const trials = (await trialsOf(finding)) ?? [];
  const turns = conversation.length ? conversation : (whole ? trials : [tellingTrial(trials)]).flatMap((trial) => trial?.conversation ?? []);
  const headers = ({ url, headers, reply_headers }) => [url, ...[headers, reply_headers].flatMap(Object.entries).map((pair) => pair.join(": "))];
  return [
    ...turns.map((turn) => [
      speaker(turn),
      [turn.text, ...turn.calls.map((call) => `${call.name}(${JSON.stringify(call.arguments)})`)].filter(Boolean).join("\n") || "(nothing)",
    ]),
    ...earlier_steps.map((line) => ["step", line]),
    ...(whole ? [...exchanges, ...opening] : exchanges).flatMap((exchange) => {
      const { step, on_a_new_server, sent, received, http, ending, cut_off } = exchange;
      return [
        ["step", on_a_new_server && "new server"],
        ["step", step],
        ["sent", sent],
        ["HTTP", http && [`${http.method} ${http.status ?? "unanswered"}`, ...(whole ? headers(http) : [])].join("\n")],
        ["received", [...(http?.event_fields ?? []), ...received].join("\n") || ((ending || cut_off) && silence(exchange))],
      ];
    }),
    ["its API", upstreamText(upstream)],
    ["detail", more],
    ["log", log?.trim()],
  ];
}

/** The finding as plain text, to paste into an issue or a chat. */
async function findingText(finding) {
  const { message = finding.message, requirement, spec, ...fields } = (await detail(finding.fields)) ?? {};
  const labelled = [...Object.entries(fields), ["rule", [requirement, spec].filter(Boolean).join(" ")], ...(await evidenceTexts(finding))];
  const rows = labelled.filter(([, text]) => text).map(([label, text]) => `${label} `.padEnd(10) + text.replaceAll("\n", "\n".padEnd(11)));
  return [`${finding.target.name}, ${layerName(finding.layer)}, ${finding.check}: ${message}`, ...rows].join("\n");
}

async function findingView(finding) {
  const fields = await detail(finding.fields);
  if (!fields) return h("p.quiet", NO_ROOM);
  return [fields.message !== finding.message && h("p.message", fields.message), fieldsView(fields), await evidenceView(finding)];
}
