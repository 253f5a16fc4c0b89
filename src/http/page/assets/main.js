// Shows the view that the address names.

import { choice, fill } from "./dom.js";
import { language, words } from "./language.js";
import { listView } from "./list.js";
import { ROOT, currentRoute, listUrl, navigate, setQuery } from "./route.js";
import { sessionView } from "./session.js";
import { showsEstimate } from "./sizes.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const tokensSwitch = /** @type {HTMLElement} */ (document.getElementById("tokens"));
const [home, metrics] = document.querySelectorAll("#top a");

/** @type {{label: string | null, estimated: boolean, life: AbortController, redraw: () => void} | null} */
let view = null;

function show() {
  const { label } = currentRoute();
  const estimated = showsEstimate();
  const isSamePlace = view?.label === label;
  if (isSamePlace && view?.estimated === estimated) return view.redraw();
  if (view && !isSamePlace) main.focus({ preventScroll: true });
  view?.life.abort();
  const life = new AbortController();
  const redraw = label === null ? listView(main, life.signal) : sessionView(main, label, life.signal);
  view = { label, estimated, life, redraw };
  home.setAttribute("href", listUrl());
  const options = { "": words.measured, estimate: words.estimate };
  fill(
    tokensSwitch,
    choice(options, estimated ? "estimate" : "", (tokens) => setQuery({ tokens })),
  );
  scrollTo(0, 0);
}

document.addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (link.href === listUrl() || link.href.startsWith(`${ROOT.href}session/`)) {
    event.preventDefault();
    navigate(link.href);
  }
});

// Relative links would follow the address as it changes.
metrics.setAttribute("href", new URL("metrics", ROOT).href);
document.querySelector("link[rel=icon]")?.setAttribute("href", new URL("assets/icon.svg", ROOT).href);
tokensSwitch.title = words.tokensHint;
metrics.textContent = words.metrics;
document.documentElement.lang = language;
addEventListener("popstate", show);
show();
