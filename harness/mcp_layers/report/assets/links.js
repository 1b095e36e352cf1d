// Links to findings. They are made of what a finding is, so that they also work in the next run's report.

const linkNotice = h("p.notice", { role: "alert" });

function nameOf({ target, check, subject }) {
  return [target.name, check, subject].filter(Boolean).join("/");
}

function linkTo(finding) {
  return `#${encodeURIComponent(nameOf(finding)).replaceAll("%2F", "/")}~${finding.digest}`;
}

function sharing(finding) {
  const address = () => location.href.split("#")[0] + linkTo(finding);
  return h(".sharing", copyButton("Copy as text", () => findingText(finding)), copyButton("Copy link", address));
}

/** Brings a finding into view: a cause's card, or else its row of the list. */
function reveal(finding) {
  if (!finding.card) return showFindings({ wanted: finding, target: finding.target.name });
  finding.card.scrollIntoView();
  focusOn(finding.card, { preventScroll: true });
}

function tell(...words) {
  const close = h("button.copy", { type: "button", onclick: () => linkNotice.replaceChildren() }, "Close");
  linkNotice.replaceChildren(h("span", words), close);
}

/** A finding that is gone may have been fixed, or its check may not have run. */
function whyGone(name) {
  const target = run.targets.find((target) => name.startsWith(`${target.name}/`));
  if (!target) return "The run has no such target.";
  const [check] = name.slice(target.name.length + 1).split("/");
  const own = entries.filter((entry) => entry.target === target && entry.check.split("[")[0] === check);
  if (!own.length) return "";
  if (own.every((entry) => entry.mark === "passed")) return "Its check passed.";
  return own.every((entry) => entry.kind === "not_run" || entry.kind === "skipped") ? "Its check was not judged this time." : "";
}

function followLink() {
  linkNotice.replaceChildren();
  // Unlike decodeURIComponent, this takes an address that was cut in the middle of an escape.
  const address = new URLSearchParams(`at=${location.hash.slice(1).replace(/[+&]/g, encodeURIComponent)}`).get("at");
  if (!address.includes("/")) return;
  const [, name, digest] = address.match(/^(.*?)(?:~([0-9a-f]{8}))?$/s);
  const alike = entries.filter((entry) => isFinding(entry) && nameOf(entry) === name);
  const same = alike.find((finding) => !digest || finding.digest === digest);
  if (!alike.length) return tell("The finding ", h("code", name), " is not in this run. ", whyGone(name));
  if (!same) tell("The linked finding is gone, or its message has changed. This one has the same check and subject.");
  reveal(same ?? alike[0]);
}
