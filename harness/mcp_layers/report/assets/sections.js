// The sections that features give: a line for each target, and the tables, plots and source files that go with it.

const LINES_AROUND = 3;
const PLOT = { width: 320, height: 150, left: 44, right: 14, top: 8, bottom: 22 };

function tableView({ caption, columns, rows }) {
  const body = h("tbody");
  const more = paged(body, rows, (cells) => h("tr", cells.map((cell, at) => h("td", { "data-label": columns[at] }, cell))));
  return h(".part.stacked", caption && h("h4", caption), table(columns, body), more);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Round numbers from nought on, of which the last is at least `most`. */
function ticksUpTo(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 4, 1)));
  const step = power * [1, 2, 5, 10].find((times) => 4 * times * power >= most);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, at) => at * step);
}

/** A line over time, on a scale that begins at nought so that a small rise looks small. */
function plotView({ caption, seconds, values, warning }) {
  const { width, height, left, right, top, bottom } = PLOT;
  const [across, up] = [ticksUpTo(seconds.at(-1)), ticksUpTo(1.05 * Math.max(...values))];
  const x = (second) => left + ((width - left - right) * second) / across.at(-1);
  const y = (value) => height - bottom - ((height - bottom - top) * value) / up.at(-1);
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}` },
    ...up.flatMap((value) => [
      svg("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value.toLocaleString("en")),
    ]),
    ...across.map((second) => svg("text", { x: x(second), y: height - 6, "text-anchor": "middle" }, `${second} s`)),
    svg("polyline", { points: values.map((value, at) => `${x(seconds[at])},${y(value)}`).join(" ") }));
  const range = `${Math.round(values[0])} to ${Math.round(values.at(-1))} in ${duration(seconds.at(-1))}`;
  return h(warning ? "figure.warning" : "figure", chart,
    h("figcaption", h("b", caption), ` ${range}`, warning && h("p", mark("warning"), " ", warning)));
}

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
  const [reached, lines] = [file.reached.length, file.reached.length + file.missed.length];
  const share = `${Math.floor((1000 * reached) / lines) / 10}%, ${reached.toLocaleString("en")} of ${counted(lines, "line")}`;
  return folded(".row", [h("span.what", h("code", file.path)), h("span.where", share)], () => {
    if (!file.missed.length) return h("p.quiet", "Every line was reached.");
    if (!file.source) return h("p.quiet", `The source is not at hand. These lines were not reached: ${file.missed.join(", ")}.`);
    return tabs([["Not reached", () => sourceTable(file, false)], ["Whole file", () => sourceTable(file, true)]], true);
  }, open);
}

async function partsView(places) {
  const parts = await Promise.all(places.map(detail));
  const having = (key) => parts.filter((part) => part && key in part);
  const files = h(".rows");
  return [
    having("rows").map(tableView),
    h(".plots", having("values").map(plotView)),
    files,
    paged(files, having("path"), (file) => sourceRow(file, parts.length === 1)),
    parts.includes(null) && h("p.quiet", NO_ROOM),
  ];
}

/** A place in the page for each title, with a row for each target that has a section of that title. */
function titledViews() {
  const titled = run.targets.flatMap(({ name, sections }) => Object.values(sections).filter((one) => one.title).map((one) => ({ name, ...one })));
  return [...new Set(titled.map(({ title }) => title))].map((title) => {
    const alike = titled.filter((one) => one.title === title);
    const rows = alike.map(({ name, line, parts }) => {
      const summary = h("span.what", h("b", name), " ", h("span", prose(line)));
      return parts.length ? folded(".row", summary, () => partsView(parts), alike.length === 1) : h(".row", h(".line", summary));
    });
    return section(title.toLowerCase().replaceAll(" ", "-"), title, h(".box.rows", rows));
  });
}

function factsView() {
  const targets = run.targets.filter((target) => Object.keys(target.sections).length);
  const lines = ({ sections }) => h("dl.fields", Object.entries(sections).map(([label, { line }]) => field(label, prose(line))));
  const rows = targets.map((target) => folded(".row", h("b", target.name), () => lines(target), targets.length === 1));
  return rows.length > 0 && section("facts", "Facts", h(".box.rows", rows));
}
