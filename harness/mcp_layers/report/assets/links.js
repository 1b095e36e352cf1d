// Links to findings, and the way back. A link is made of what a finding is, so that it also works in the next run's report.

const linkNotice = h("p.notice", { role: "alert" });

// What the reader saw at each entry of the browser's history, by the number in that entry's state.
const places = new Map();
let here = enter(location.hash, "replaceState");

function enter(address, how) {
  const number = Math.random();
  history[how](number, "", address || location.href);
  return number;
}

function leave() {
  places.set(here, { filter: { ...filter }, listed: [...listing.children], scroll: scrollY, focus: document.activeElement });
}

/** Moves the reader within the page, in such a way that Back undoes it. */
function visit(move, address = "#findings") {
  leave();
  here = enter(address, "pushState");
  linkNotice.replaceChildren();
  move();
}

function inPageLink(href, move, text) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(move, href);
  }
  return h("a", { href, title: text, onclick }, text);
}

/** After Back, Forward or an address that was typed. */
function arrive({ state }) {
  leave();
  const place = places.get(state);
  here = place ? state : enter(location.hash, "replaceState");
  if (!place) return followLink();
  linkNotice.replaceChildren();
  setFilter(place.filter);
  listing.replaceChildren(...place.listed);
  place.focus?.focus({ preventScroll: true });
  scrollTo(0, place.scroll);
}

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
  goTo(finding.card);
}

function goTo(element) {
  element.scrollIntoView();
  focusOn(element, { preventScroll: true });
}

function tell(...words) {
  const close = h("button.copy", { type: "button", onclick: () => linkNotice.replaceChildren() }, "Close");
  linkNotice.replaceChildren(h("span", words), close);
}

/** Such as "java@2". */
function clientIn(subject) {
  return subject.match(/^\w+@\d+/)?.[0];
}

/** Of a check that has an item for each call or client, the items that could have made a finding with this subject. */
function itemsFor(target, check, subject) {
  const own = entries.filter((entry) => entry.target === target && !isFinding(entry) && entry.check.split("[")[0] === check);
  const label = (entry) => entry.check.slice(check.length + 1, -1);
  const client = clientIn(subject);
  if (client) return own.filter((entry) => label(entry).startsWith(`${client}.`));
  const exact = own.filter((entry) => label(entry) === subject || !label(entry));
  return exact.length || check === "calls.declared" ? exact : own;
}

/** A finding that is gone may have been fixed, or its check may not have run. */
function whyGone(name) {
  const target = run.targets.find((target) => name.startsWith(`${target.name}/`));
  if (!target) return "The run has no such target.";
  const [check, ...rest] = name.slice(target.name.length + 1).split("/");
  const subject = rest.join("/");
  const own = itemsFor(target, check, subject);
  const others = target.findings.some((finding) => finding.check === check && clientIn(finding.subject) === clientIn(subject));
  // An item that has failed is listed only by its findings.
  if (others && !own.length && check !== "calls.declared") return "Its check has other findings.";
  // A rule such as server.stays-up has no item of its own, and a whole run that passes has judged it.
  if (check.startsWith("server.") && !own.length && !run.partial && target.verdict === "passed") return "Its check passed.";
  const uncalled = target.tools.some((tool) => tool.name === subject && tool.state === "never") && !/^(tools|schema|contract)\./.test(check);
  const judged = own.some((entry) => entry.kind === "passed") && own.every((entry) => entry.kind !== "not_run");
  return judged && !uncalled ? "Its check passed." : "Not judged in this run.";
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
