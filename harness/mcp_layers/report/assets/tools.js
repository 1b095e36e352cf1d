// Each tool: its definition, a few calls, what they sent to its API, what was never reached, and its findings.

const TOOL_STATES = {
  failing: ["failed", "failing"],
  verified: ["passed", "verified"],
  succeeded: ["note", "gave a result"],
  called: ["skipped", "called"],
  errors: ["skipped", "gave no result"],
  never: ["not_run", "never called"],
};

function callView({ arguments: given, result, is_error, shape_only, by, in_sandbox, seconds, upstream }) {
  return h(".made",
    h(".exchange",
      h(".side", h(".caption", h("b", "Arguments"), h("span.quiet", by, in_sandbox && ", in the sandbox")), wireText(given)),
      h(".side",
        h(".caption", h("b", is_error ? "Error" : "Result"), h("span.quiet", duration(seconds))),
        result ? wireText(result) : h("p.quiet", "Empty."),
        shape_only && h("small", SHAPE_ONLY))),
    upstream.length > 0 && [h("h4", "Its API"), h("pre.text", upstreamText(upstream))]);
}

async function toolView(target, tool) {
  const story = tool.story === undefined ? { calls: [] } : await detail(tool.story);
  const { definition, calls = [] } = story ?? {};
  const findings = h(".rows.box");
  const more = paged(findings, tool.findings.map((at) => target.findings[at]), (finding) => entryRow(finding));
  return [
    tool.uses.length > 0 && h("p.quiet", tool.uses.join(" · ")),
    tool.findings.length > 0 && [h("h4", "Findings"), findings, more],
    tool.not_reached.length > 0 && [h("h4", "Never reached"), h("ul", tool.not_reached.map((what) => h("li", prose(what))))],
    calls.length > 0 && [h("h4", "Calls"), calls.map(callView)],
    definition && [h("h4", "Definition"), wireText(definition)],
    !story && h("p.quiet", NO_ROOM),
  ];
}

function toolRow(target, tool, excerpts = []) {
  const [state, words] = TOOL_STATES[tool.state];
  const count = (kind) => tool.findings.filter((at) => target.findings[at].kind === kind).length;
  const [errors, warnings] = [count("failed"), count("warning")];
  const summary = [
    mark(errors + warnings > 0 && state !== "failed" ? "warning" : state, words),
    h("span.what", h("code", tool.name), excerpts),
    h("span.where", words, errors > 0 && ` · ${counted(errors, "error")}`, warnings > 0 && ` · ${counted(warnings, "warning")}`),
  ];
  return folded(".row.tool", summary, () => toolView(target, tool));
}

function toolsView() {
  const targets = run.targets.filter((target) => target.tools.length);
  const rows = targets.map((target) =>
    folded(".row", h("span.what", h("b", target.name), " ", h("span", prose(target.sections.tools.line))), () => {
      const tools = h(".rows");
      return [tools, paged(tools, target.tools, (tool) => toolRow(target, tool))];
    }, targets.length === 1));
  return rows.length > 0 && section("tools", "Tools", h(".box.rows", rows));
}
