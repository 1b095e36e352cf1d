// Every finding and check, with a filter, a search, and a link to each finding.

const KINDS = { failed: "Failed", warning: "Warnings", note: "Notes", accepted: "Accepted", passed: "Passed", not_run: "Not run" };
const FAILURES_OPEN = 5;
const NO_FILTER = { kind: "findings", target: "", layer: "", search: "" };

const findingsById = new Map();
const entries = [];
for (const target of run.targets) {
  for (const finding of target.findings) {
    // Made of what the finding is, so that a link also works in the next run's report.
    const name = [target.name, finding.check, finding.subject].filter(Boolean).join("/");
    finding.id = findingsById.has(name) ? `${name}/${findingsById.size}` : name;
    finding.target = target;
    findingsById.set(finding.id, finding);
    entries.push(finding);
  }
  for (const [kind, layer, check, message] of target.checks) entries.push({ kind, layer, check, message, target });
}
entries.sort((one, other) => Object.keys(KINDS).indexOf(one.kind) - Object.keys(KINDS).indexOf(other.kind));

const filter = { ...NO_FILTER };
const controls = {
  search: h("input", { type: "search", placeholder: "Search  ( / )", "aria-label": "Search", oninput: refilter }),
  target: choice("Target", "All targets", run.targets.map(({ name }) => [name, name])),
  layer: choice("Layer", "All layers", Object.entries(run.stages)),
};
const chips = Object.entries({ findings: "Findings", ...KINDS, all: "All" }).map(([kind, label]) => {
  const count = h("span.count");
  const onclick = () => listEntries(Object.assign(filter, { kind }));
  return { kind, count, button: h("button.chip", { type: "button", onclick }, label, " ", count) };
});
const listing = h(".box");

function linkTo(finding) {
  return "#" + encodeURIComponent(finding.id).replaceAll("%2F", "/");
}

function sharing(finding) {
  return h(".sharing", copyButton("Copy as text", () => findingText(finding)), h("a", { href: linkTo(finding) }, "Link"));
}

function choice(label, everything, options) {
  return h("select", { "aria-label": label, onchange: refilter },
    [["", everything], ...options].map(([value, text]) => h("option", { value }, text)));
}

function isOfKind(entry, kind) {
  return kind === "all" || entry.kind === kind || (kind === "findings" && "id" in entry);
}

let indexed;

async function index(entry) {
  const fields = Object.values((await detail(entry.fields)) ?? {});
  entry.text = [entry.target.name, entry.check, entry.subject, entry.message, ...fields].join("\n").toLowerCase();
}

async function refilter() {
  if (controls.search.value) await (indexed ??= Promise.all(entries.map(index)));
  for (const [name, control] of Object.entries(controls)) filter[name] = control.value;
  listEntries();
}

function entryRow(entry, open = false) {
  const summary = [
    mark(entry.kind),
    h("span.what", h("code", entry.check), " ", entry.message),
    h("span.where", run.targets.length > 1 && `${entry.target.name} · `, layerName(entry.layer)),
  ];
  if (!("id" in entry)) return h(".row", h(".line", summary));
  return folded(".row", summary, async () => [await findingView(entry), sharing(entry)], open);
}

/** Lists what the filter lets through. `wanted` comes first and open, so that it is in reach in a list of any length. */
function listEntries({ wanted } = {}) {
  const words = filter.search.toLowerCase().split(/\s+/).filter(Boolean);
  const found = entries.filter((entry) =>
    (!filter.target || entry.target.name === filter.target) &&
    (!filter.layer || entry.layer === filter.layer) &&
    words.every((word) => entry.text.includes(word)));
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
  const more = paged(rows, shown, (entry) => entryRow(entry, open.has(entry)));
  const nothing = findingsById.size || filter.kind !== "findings" ? "Nothing matches." : "No findings.";
  listing.replaceChildren(shown.length ? rows : h("p.empty", { role: "status" }, nothing), more);
  return rows;
}

function showFindings(changes) {
  Object.assign(filter, NO_FILTER, changes);
  for (const [name, control] of Object.entries(controls)) control.value = filter[name];
  const rows = listEntries(changes);
  document.getElementById("findings").scrollIntoView();
  (changes.wanted ? rows.querySelector("summary") : controls.target).focus({ preventScroll: true });
}

function followLink() {
  const finding = [...findingsById.values()].find((finding) => linkTo(finding) === location.hash);
  if (finding?.cause) document.getElementById(finding.id).scrollIntoView();
  else if (finding) showFindings({ wanted: finding, target: finding.target.name });
}

function findingsView() {
  listEntries();
  return section("findings", "Findings",
    h(".filters", { role: "search" }, Object.values(controls), h(".chips", chips.map(({ button }) => button))),
    listing);
}
