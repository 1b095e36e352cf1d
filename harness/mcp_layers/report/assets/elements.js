// The report's data, and the small elements that every part uses. Text only ever becomes a text node.
"use strict";

const run = JSON.parse(document.getElementById("outline").textContent);

let packedBlocks;
const blocks = [];

async function unpack(block) {
  packedBlocks ??= document.getElementById("details").textContent.split("\n");
  const binary = atob(packedBlocks[block]);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const unpacked = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(unpacked).text()).split("\n");
}

/** The detail at a block and a line. Null stands for one that the page had no room for. */
async function detail(place) {
  if (!place) return null;
  const [block, line] = place;
  return JSON.parse((await (blocks[block] ??= unpack(block)))[line]);
}

const MARKS = {
  passed: "✓", sound: "✓", failed: "✕", broken: "✕", error: "!", stopped: "!", incomplete: "!", warning: "!",
  note: "i", accepted: "≈", skipped: "○",
};
const MEANINGS = {
  passed: "passed", failed: "failed", error: "could not be judged", warning: "warning", note: "note",
  accepted: "accepted by the baseline", skipped: "nothing to judge", not_run: "not run",
};
const PAGE_SIZE = 100;

/** h("a.link", {href}, "text", child). Children that are false, null or empty are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
    }
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function mark(state, label = MEANINGS[state] ?? state) {
  return h(`span.mark.${state}`, { role: "img", "aria-label": label, title: label }, MARKS[state] ?? "–");
}

function marksKey() {
  return h("ul.legend", { "aria-label": "Key to the marks" },
    Object.entries(MEANINGS).map(([state, meaning]) => h("li", mark(state), " ", meaning)));
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(Math.round(seconds) / 60)} min ${Math.round(seconds) % 60} s`;
}

function percent(share) {
  return `${Math.round(share * 100)}%`;
}

/** Our own sentences put commands in backticks. */
function prose(sentence) {
  return sentence.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));
}

function layerName(stage) {
  return run.stages[stage].split(" ").slice(0, 2).join(" ");
}

/** A button that copies what `makeText` gives. */
function copyButton(label, makeText) {
  const button = h("button.copy", { type: "button", "aria-live": "polite", onclick: copy }, label);
  async function copy() {
    const text = await makeText();
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard API.
      addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
      button.textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
    }
    setTimeout(() => (button.textContent = label), 2000);
  }
  return button;
}

function command(text) {
  return h(".command", h("pre", text), copyButton("Copy", () => text));
}

/** A details element whose body is made when it is first opened. */
function folded(selector, summary, makeBody, open = false) {
  const element = h(`details${selector}`, { open }, h("summary", summary));
  let made;
  const fill = () => {
    if (element.open) made ??= Promise.resolve(makeBody()).then((body) => element.append(h(".body", body)));
  };
  element.addEventListener("toggle", fill);
  fill();
  return element;
}

function focusOn(element, options) {
  const stop = element.querySelector(":scope > summary") ?? element;
  if (stop === element) element.tabIndex = -1;
  stop.focus(options);
}

/** Fills `parent` a page at a time, and returns the button that shows the next. */
function paged(parent, entries, makeRow, first = PAGE_SIZE) {
  let shown = 0;
  const button = h("button.more", { type: "button", onclick: showMore });
  function showMore() {
    const next = shown;
    show(5 * PAGE_SIZE);
    // The button has moved far down, or is gone, so the reader goes on from the first new row.
    focusOn(parent.children[next]);
  }
  function show(count) {
    parent.append(...entries.slice(shown, shown + count).map(makeRow));
    shown += count;
    button.hidden = shown >= entries.length;
    button.textContent = button.hidden ? "" : `Show more (${(entries.length - shown).toLocaleString("en")} left)`;
  }
  show(first);
  return button;
}

function table(headings, body) {
  const head = h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading))));
  return h(".scroll", h("table", head, body.tagName ? body : h("tbody", body)));
}

/** Tabs, from pairs of a label and a function that makes its panel. Unless `open`, none is selected at first. */
function tabs(pages, open) {
  const panel = h(".panel", { role: "tabpanel" });
  const buttons = pages.map(([label], at) => h("button", { type: "button", role: "tab", onclick: () => select(at) }, label));
  function select(chosen) {
    buttons.forEach((button, at) => {
      button.setAttribute("aria-selected", at === chosen);
      button.tabIndex = at === (chosen ?? 0) ? 0 : -1;
    });
    panel.hidden = chosen === null;
    if (panel.hidden) return;
    panel.setAttribute("aria-label", pages[chosen][0]);
    panel.replaceChildren(h("", pages[chosen][1]()));
  }
  function step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by) return;
    const next = (buttons.indexOf(event.target) + by + buttons.length) % buttons.length;
    select(next);
    buttons[next].focus();
  }
  select(open ? 0 : null);
  return h(".tabs", h(".tablist", { role: "tablist", onkeydown: step }, buttons), panel);
}

function section(id, title, ...children) {
  return h("section", { id, "aria-label": title }, h("h2", title), children);
}
