// What was tested: scenarios, revisions, clients, contract changes, time and versions.

function scenarioRow(target, scenario) {
  const { prompt, passes, rate, interval } = scenario;
  const passed = rate >= scenario.required_rate;
  const score = `${passes.filter(Boolean).length} of ${counted(passes.length, "trial")} passed`;
  const summary = [mark(passed ? "passed" : "failed"), h("span.what", prompt), h("span.where", `${target.name} · ${score}`)];
  return folded(".row", summary, async () => {
    const trials = await detail(scenario.trials);
    const rates = `${percent(rate)} passed, with a 95% interval of ${interval.map(percent).join(" to ")}. ` +
      `It needs ${percent(scenario.required_rate)}. Model: ${target.sections.model?.line}.`;
    return [h("p.quiet", rates), trials ? h(".rows", trialsView(trials)) : h("p.quiet", NO_ROOM)];
  });
}

function scenariosView() {
  const rows = run.targets.flatMap((target) => target.scenarios.map((scenario) => scenarioRow(target, scenario)));
  return rows.length > 0 && section("scenarios", "Scenarios", h(".box.rows", rows));
}

/** The failures and warnings among these findings, each count as a button that lists them. */
function faultCounts(findings, filter) {
  return Object.entries({ failed: "failure", warning: "warning" }).flatMap(([kind, noun]) => {
    const count = findings.filter((finding) => finding.kind === kind).length;
    const onclick = () => visit(() => showFindings({ ...filter, kind }));
    return count ? [h("button.faults", { type: "button", onclick }, mark(kind), " ", counted(count, noun))] : [];
  });
}

function revisionCell({ name, revisions, findings, cells }, revision) {
  const agreed = revisions[revision];
  const seen = findings.filter((finding) => finding.revisions?.includes(revision));
  const faults = faultCounts(seen, { target: name, revision });
  const answer = agreed === revision ? "agreed" : agreed ? `offered ${agreed}` : agreed === null ? "refused" : "not asked";
  // A failure may hold on revisions that it was not tried on, so only a layer that passed earns ticks.
  const clean = agreed === revision && cells.layer2[0] === "passed" && !seen.some((finding) => finding.kind === "accepted");
  return h("td", { "data-label": revision }, faults.length ? faults : clean && h(".faults", mark("passed"), " passed"), h("small", answer));
}

function protocolView() {
  const loose = ({ findings }) => findings.filter(({ kind, layer, revisions }) => kind === "failed" && layer === "layer2" && !revisions);
  const anyLoose = run.targets.some((target) => loose(target).length);
  const rows = run.targets.filter((target) => Object.keys(target.revisions).length).map((target) => {
    const { name, version, framework, transport } = target.server;
    return h("tr",
      h("th", { scope: "row" }, target.name, h("small", [name, version, framework && `(${framework})`].filter(Boolean).join(" "))),
      h("td", { "data-label": "transport" }, transport),
      run.revisions.map((revision) => revisionCell(target, revision)),
      anyLoose && h("td", { "data-label": "no single revision" }, faultCounts(loose(target), { target: target.name, layer: "layer2" })));
  });
  const unsure = run.targets.some(({ cells }) => cells.layer2[0] === "failed");
  return rows.length > 0 && section("protocol", "Protocol",
    h(".box.stacked", table(["target", "transport", ...run.revisions, ...(anyLoose ? ["no single revision"] : [])], rows)),
    unsure && h("p.notes", "A fault counts where it was seen. Some checks run on one revision only, so the others may have it too."));
}

function clientsView() {
  const steps = ["connect", "list", "call"];
  const rows = run.targets.flatMap(({ name, clients }) => clients.map(([client, states, words]) => h("tr",
    h("th", { scope: "row" }, name),
    h("td", { "data-label": "client" }, h("code", client)),
    states.map((state, at) => h("td", { "data-label": steps[at] }, mark(state), " ", words[at].toLowerCase())))));
  return rows.length > 0 && section("clients", "Clients", h(".box.stacked", table(["target", "client", ...steps], rows)));
}

function contractView() {
  const changes = entries.filter((entry) => isFinding(entry) && entry.check.startsWith("contract."));
  const rows = h(".rows");
  const more = paged(rows, changes, (entry) => entryRow(entry));
  return changes.length > 0 && section("contract", "Contract", h(".box", rows, more));
}

function timeView() {
  const total = (target) => Object.values(target.seconds).reduce((sum, seconds) => sum + seconds);
  const longest = Math.max(0, ...run.targets.map(total));
  const rows = run.targets.filter(total).map((target) => {
    const bars = Object.entries(target.seconds).map(([stage, seconds]) => {
      const bar = h(`span.${stage}`, { title: `${run.stages[stage]}: ${duration(seconds)}` });
      bar.style.width = `${(100 * seconds) / longest}%`;
      return bar;
    });
    const byLayer = Object.entries(target.seconds).map(([stage, seconds]) => `${layerName(stage)}: ${duration(seconds)}`);
    const slowest = target.slowest.map(([name, stage, seconds]) =>
      h("tr", h("td", h("code", name)), h("td", layerName(stage)), h("td", duration(seconds))));
    return folded(".row.timing", [h("b", target.name), h("span.bar", bars), h("span.where", duration(total(target)))],
      () => [h("p.quiet", byLayer.join(" · ")), slowest.length > 0 && table(["slowest", "layer", "time"], slowest)]);
  });
  const legend = Object.entries(run.stages).map(([stage, name]) => h("span", h(`i.${stage}`), name));
  return rows.length > 0 && section("time", "Time", h("p.legend", legend), h(".box.rows", rows));
}

function versionsView() {
  const versions = Object.entries(run.versions).map(([name, version]) => h("li", `${name} `, h("code", version)));
  return versions.length > 0 && section("versions", "Versions", h("ul.versions", versions));
}
