// Puts the page together.

/** Uses the browser's storage, which a sandboxed viewer forbids. The theme then lasts until the page is left. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

const root = document.documentElement;
root.dataset.theme = withStorage((storage) => storage.getItem("mcp-layers-theme")) ?? "";

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem("mcp-layers-theme", root.dataset.theme));
}

// Each gives its sections, or false if the run has nothing for it.
const sections = [
  verdictView,
  findingsView,
  scenariosView,
  toolsView,
  protocolView,
  clientsView,
  titledViews,
  contractView,
  factsView,
  timeView,
  versionsView,
].flatMap((view) => view()).filter(Boolean);

document.getElementById("summary").replaceWith(
  h("header.top", h(".inner",
    h("b", "mcp-layers"),
    h("nav", sections.map((part) => inPageLink(`#${part.id}`, () => goTo(part), part.getAttribute("aria-label")))),
    h("button", { type: "button", "aria-label": "Switch between light and dark", onclick: switchTheme }, "◐")),
    linkNotice),
  h("main", sections));

addEventListener("popstate", arrive);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && event.target !== controls.search) {
    event.preventDefault();
    controls.search.focus();
  }
});
// After the evidence above the finding has taken up its room.
Promise.all(loadingEvidence).then(() => setTimeout(followLink));
