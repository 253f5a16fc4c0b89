// Shows the view that the address names.

import { language, words } from "./language.js";
import { listView } from "./list.js";
import { ROOT, currentRoute, navigate } from "./route.js";
import { sessionView } from "./session.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));

/** @type {{label: string | null, life: AbortController, redraw: () => void} | null} */
let view = null;

function show() {
  const { label } = currentRoute();
  if (view?.label === label) return view.redraw();
  if (view) main.focus({ preventScroll: true });
  view?.life.abort();
  const life = new AbortController();
  view = { label, life, redraw: label === null ? listView(main, life.signal) : sessionView(main, label, life.signal) };
  scrollTo(0, 0);
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.href === ROOT.href || link.href.startsWith(`${ROOT.href}session/`)) {
    event.preventDefault();
    navigate(link.href);
  }
});

// Relative links would follow the address as it changes.
const [home, metrics] = document.querySelectorAll("#top a");
home.setAttribute("href", ROOT.href);
metrics.setAttribute("href", new URL("metrics", ROOT).href);
document.querySelector("link[rel=icon]")?.setAttribute("href", new URL("assets/icon.svg", ROOT).href);
metrics.textContent = words.metrics;
document.documentElement.lang = language;
addEventListener("popstate", show);
show();
