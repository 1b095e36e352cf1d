// Every finding and check, with filters.

const KINDS = {
  failed: "Failed", warning: "Warnings", note: "Notes", accepted: "Accepted",
  passed: "Passed", skipped: "Nothing to judge", not_run: "Not run",
};
const FAILURES_OPEN = 5;
const NO_FILTER = { kind: "findings", target: "", layer: "", revision: "", search: "" };

const entries = [];
for (const target of run.targets) {
  for (const finding of target.findings) entries.push(Object.assign(finding, { target, mark: finding.mark ?? finding.kind }));
  for (const [kind, mark, layer, check, message, revisions] of target.checks) {
    entries.push({ kind, mark, layer, check, message, revisions, target, worth: 0 });
  }
}
entries.sort((one, other) => Object.keys(KINDS).indexOf(one.kind) - Object.keys(KINDS).indexOf(other.kind) || one.worth - other.worth);

const filter = { ...NO_FILTER };
const controls = {
  search: h("input", { type: "search", placeholder: "Search  ( / )", "aria-label": "Search", oninput: refilter }),
  target: choice("Target", "All targets", run.targets.map(({ name }) => [name, name])),
  layer: choice("Layer", "All layers", Object.entries(run.stages)),
  revision: choice("Revision", "All revisions", run.revisions.map((revision) => [revision, revision])),
};
const clear = h("button.chip.clear", { type: "button", onclick: clearFilters }, "Clear filters");
const chips = Object.entries({ findings: "Findings", ...KINDS, all: "All" }).map(([kind, label]) => {
  const count = h("span.count");
  const onclick = () => listEntries(Object.assign(filter, { kind }));
  return { kind, count, button: h("button.chip", { type: "button", onclick }, label, " ", count) };
});
const listing = h(".box");

function choice(label, everything, options) {
  return h("select", { "aria-label": label, onchange: refilter },
    [["", everything], ...options].map(([value, text]) => h("option", { value }, text)));
}

function isFinding(entry) {
  return "digest" in entry;
}

function isOfKind(entry, kind) {
  return kind === "all" || entry.kind === kind || (kind === "findings" && isFinding(entry));
}

async function refilter() {
  if (controls.search.value) await indexEntries();
  for (const [name, control] of Object.entries(controls)) filter[name] = control.value;
  listEntries();
}

function entryRow(entry, open = false, patterns = []) {
  const summary = [
    mark(entry.mark),
    h("span.what",
      h("code", highlighted(entry.check, patterns)), " ", highlighted(entry.message, patterns), excerpts(entry, patterns)),
    h("span.where", run.targets.length > 1 && `${entry.target.name} · `, layerName(entry.layer)),
  ];
  if (!isFinding(entry)) return h(".row", h(".line", summary));
  return folded(".row", summary, async () => [await findingView(entry), sharing(entry)], open);
}

/** Lists what the filter lets through. `wanted` comes first and open, so that it is in reach in a list of any length. */
function listEntries({ wanted } = {}) {
  const patterns = patternsOf(filter.search);
  const found = entries.filter((entry) =>
    (!filter.target || entry.target.name === filter.target) &&
    (!filter.layer || entry.layer === filter.layer) &&
    (!filter.revision || entry.revisions?.includes(filter.revision)) &&
    matches(entry, patterns));
  clear.hidden = Object.keys(NO_FILTER).every((name) => filter[name] === NO_FILTER[name]);
  for (const { kind, count, button } of chips) {
    count.textContent = found.filter((entry) => isOfKind(entry, kind)).length.toLocaleString("en");
    button.setAttribute("aria-pressed", kind === filter.kind);
    button.hidden = kind in KINDS && kind !== filter.kind && !entries.some((entry) => entry.kind === kind);
  }
  const shown = found.filter((entry) => isOfKind(entry, filter.kind) && entry !== wanted);
  // A cause is already open above.
  const open = new Set([wanted, ...shown.filter((entry) => entry.kind === "failed" && !entry.cause).slice(0, FAILURES_OPEN)]);
  if (wanted) shown.unshift(wanted);
  const rows = h(".rows");
  const more = paged(rows, shown, (entry) => entryRow(entry, open.has(entry), patterns));
  const elsewhere = found.length ? ` "All" has ${found.length.toLocaleString("en")} of another kind.` : "";
  const nothing = clear.hidden ? "No findings." : `Nothing matches.${elsewhere}`;
  const tools = toolsThatMatch(patterns);
  listing.replaceChildren(h("", shown.length ? rows : !tools && h("p.empty", { role: "status" }, nothing), more, tools));
  return rows;
}

/** A search also goes through the tools' definitions and calls. */
function toolsThatMatch(patterns) {
  if (!patterns.length || filter.layer || filter.revision || !["findings", "all"].includes(filter.kind)) return null;
  const targets = run.targets.filter((target) => !filter.target || target.name === filter.target);
  const found = targets.flatMap((target) => target.tools.filter((tool) => matches(tool, patterns)).map((tool) => [target, tool]));
  const rows = h(".rows");
  const more = paged(rows, found, ([target, tool]) => toolRow(target, tool, excerpts(tool, patterns)));
  return found.length ? h(".in-tools", h("h4", "In the tools"), rows, more) : null;
}

function setFilter(changes) {
  Object.assign(filter, NO_FILTER, changes, { wanted: undefined });
  for (const [name, control] of Object.entries(controls)) control.value = filter[name];
  return listEntries(changes);
}

function clearFilters() {
  setFilter({});
  controls.search.focus();
}

function showFindings(changes) {
  const rows = setFilter(changes);
  document.getElementById("findings").scrollIntoView();
  (changes.wanted ? rows.querySelector("summary") : controls.target).focus({ preventScroll: true });
}

function findingsView() {
  listEntries();
  return section("findings", "Findings",
    h(".filters", { role: "search" }, Object.values(controls), h(".chips", chips.map(({ button }) => button), clear)),
    marksKey(),
    listing);
}
