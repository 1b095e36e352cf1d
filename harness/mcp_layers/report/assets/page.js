// Puts the page together.

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

const sections = [verdictView, findingsView, scenariosView, toolsView, protocolView, contractView, timeView, versionsView]
  .map((view) => view())
  .filter(Boolean);

document.getElementById("summary").replaceWith(
  h("header.top", h(".inner",
    h("b", "mcp-layers"),
    h("nav", sections.map((part) => h("a", { href: `#${part.id}` }, part.getAttribute("aria-label")))),
    h("button", { type: "button", "aria-label": "Switch between light and dark", onclick: switchTheme }, "◐"))),
  h("main", sections));

addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && event.target !== controls.search) {
    event.preventDefault();
    controls.search.focus();
  }
});
// After the evidence above the finding has taken up its room.
Promise.all(loadingEvidence).then(() => setTimeout(followLink));
