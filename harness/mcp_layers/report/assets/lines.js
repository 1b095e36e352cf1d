// The server's own source, with the lines that nothing reached.

const LINES_AROUND = 3;

/** The unreached lines with a few around each, or the whole file. */
function sourceTable({ source, reached, missed }, whole) {
  const [isReached, isMissed] = [new Set(reached), new Set(missed)];
  const near = new Set(missed.flatMap((line) => Array.from({ length: 2 * LINES_AROUND + 1 }, (_, at) => line - LINES_AROUND + at)));
  const rows = source.replace(/\n$/, "").split("\n").map((text, at) => {
    const line = at + 1;
    if (!whole && !near.has(line)) return near.has(line - 1) && h("tr.gap", h("th", "⋯"), h("td"), h("td"));
    const sign = isMissed.has(line) ? mark("failed", "not reached") : isReached.has(line) && mark("passed", "reached");
    return h(isMissed.has(line) ? "tr.failed" : "tr", h("th", { scope: "row" }, String(line)), h("td", sign), h("td", h("pre", text)));
  });
  return h(".scroll", h("table.source", h("tbody", rows)));
}

function sourceRow(file, open) {
  const summary = [h("span.what", h("code", file.path)), h("span.where", file.share)];
  return folded(".row", summary, async () => {
    if (!file.missed) return h("p.quiet", "Every line was reached.");
    const lines = await detail(file.lines);
    if (!lines) return h("p.quiet", NO_ROOM);
    if (!lines.source) return h("p.quiet", `The source is not at hand. These lines were not reached: ${lines.missed.join(", ")}.`);
    return tabs([["Not reached", () => sourceTable(lines, false)], ["Whole file", () => sourceTable(lines, true)]], true);
  }, open);
}

function linesView() {
  const targets = run.targets.filter((target) => target.about.lines);
  const rows = targets.map((target) => {
    const summary = h("span.what", h("b", target.name), " ", h("span", prose(target.about.lines)));
    if (!target.sources.length) return h(".row", h(".line", summary));
    return folded(".row", summary, () => {
      const files = h(".rows");
      return [files, paged(files, target.sources, (file) => sourceRow(file, target.sources.length === 1))];
    }, targets.length === 1);
  });
  return rows.length > 0 && section("lines", "Lines", h(".box.rows", rows));
}
