// The first screen: targets by layers, and each target's cause.

const TARGETS_SHOWN = 6;
const loadingEvidence = [];
const LINK_STATES = { broken: "broken", stopped: "could not run", sound: "tested", unjudged: "" };

function causeOf(target) {
  return target.findings.find((finding) => finding.cause);
}

function causeLink(finding, text) {
  return inPageLink(linkTo(finding), () => reveal(finding), text);
}

function remark(target) {
  if (target.cause) return causeLink(causeOf(target), target.cause.message);
  const count = (kind) => target.findings.filter((finding) => finding.kind === kind).length;
  const verified = target.tools.filter((tool) => tool.state === "verified");
  const said = [
    target.tools.length && `${verified.length} of ${counted(target.tools.length, "tool")} verified`,
    count("warning") && counted(count("warning"), "warning"),
    count("accepted") && `${count("accepted")} accepted by the baseline`,
  ];
  return h("span.quiet", { title: target.unavailable }, target.unavailable || said.filter(Boolean).join(" · "));
}

function matrixRow(target) {
  const cells = Object.entries(target.cells).map(([stage, [state, text]]) => {
    const own = target.findings.filter((finding) => finding.layer === stage);
    const cause = own.find((finding) => finding.leads);
    const warnings = state === "passed" && own.filter((finding) => finding.kind === "warning").length;
    const onclick = () => visit(() => (cause ? reveal(cause) : showFindings({ kind: "all", target: target.name, layer: stage })));
    const label = `${target.name}, ${run.stages[stage]}: ${text}${warnings ? `, ${counted(warnings, "warning")}` : ""}`;
    return h("td", { "data-layer": layerName(stage) },
      h(`button.cell.${state}`, { type: "button", "aria-label": label, onclick },
        text.toLowerCase(), warnings > 0 && mark("warning", counted(warnings, "warning"))));
  });
  return h("tr", h("th", { scope: "row" }, h(".name", mark(target.verdict), target.name)), cells, h("td.remark", remark(target)));
}

function matrixView() {
  const failing = run.targets.filter((target) => target.cause).length;
  // Passes give way, so that the first cause stays in sight.
  const shown = failing && run.targets.length > TARGETS_SHOWN ? failing : run.targets.length;
  const body = h("tbody");
  const more = paged(body, run.targets, matrixRow, shown);
  more.textContent = `Show ${counted(run.targets.length - shown, "more target")}`;
  return run.targets.length > 0 && h(".matrix.box", table(["target", ...Object.values(run.stages), ""], body), more);
}

function chainView(links) {
  return links.length > 0 && h("ol.chain", { "aria-label": "The call chain" }, links.map(({ name, state, caption }) =>
    h(`li.${state}`, h(".link", { title: [LINK_STATES[state] || "not judged", caption].filter(Boolean).join(": ") },
      h("b", state !== "unjudged" && mark(state, LINK_STATES[state]), name),
      caption && h("small", caption)))));
}

function causeView(target, at) {
  const { cause } = target;
  const finding = causeOf(target);
  const others = target.findings.filter((other) => other.kind === "failed").length - 1;
  const showOthers = () => visit(() => showFindings({ kind: "failed", target: target.name }));
  const card = h(`article.cause.box.${target.verdict}`,
    h("header", h("", h("h3", cause.headline.replace(/ (?=\d\.$)/, "\u00a0")), " ", h("p", cause.advice)), sharing(finding)),
    chainView(cause.chain),
    h("p.message", h("code.check", finding.check), " ", cause.message),
    fieldsView(cause));
  finding.card = card;
  // Only the first cause opens its evidence, so that the next ones stay near.
  loadingEvidence.push(evidenceView(finding, at === 0).then((evidence) => card.append(h("", evidence,
    others > 0 && h("button.more", { type: "button", onclick: showOthers }, `${counted(others, "more failure")} of this target`)))));
  return card;
}

function verdictView() {
  const about = [run.config, run.started.replace("T", " ").replace(/\.\d+/, "").replace(/(\+00:00|Z)$/, " UTC"), duration(run.seconds)];
  const state = run.passed ? "passed" : run.targets.some((target) => target.verdict === "failed") ? "failed" : "error";
  return h("section", { id: "verdict", "aria-label": "Verdict" },
    h(".headline", h(`h1.${state}`, mark(state), run.title + run.covered), h("p", run.outcome), h("p.quiet", about.filter(Boolean).join(" · "))),
    run.fault && h("p.fault", prose(run.fault)),
    matrixView(),
    run.notes.length > 0 && h("p.notes", run.notes.map((note) => [prose(note), " "])),
    run.targets.filter((target) => target.cause).map(causeView));
}
