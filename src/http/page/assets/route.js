// The page's addresses: `/`, `/session/LABEL` and `/session/LABEL/REQUEST`, under any prefix.

export const ROOT = new URL("..", import.meta.url);

/** @typedef {{label: string | null, request: number | null, query: URLSearchParams}} Route */

/** @returns {Route} */
export function currentRoute() {
  const [first, ...rest] = location.pathname.slice(ROOT.pathname.length).split("/").filter(Boolean);
  const query = new URLSearchParams(location.search);
  if (first !== "session") return { label: null, request: null, query };
  const request = rest.length > 1 && /^\d+$/.test(rest.at(-1) ?? "") ? Number(rest.pop()) : null;
  try {
    return { label: decodeURIComponent(rest.join("/")), request, query };
  } catch {
    // A link that was not encoded may hold a bare percent sign.
    return { label: rest.join("/"), request, query };
  }
}

/** The part of the query that holds in every view. @returns {string} */
function sharedSearch() {
  const tokens = currentRoute().query.get("tokens");
  return tokens ? `?${new URLSearchParams({ tokens })}` : "";
}

/** @type {() => string} */
export const listUrl = () => ROOT.href + sharedSearch();

/** @type {(label: string, request?: number | null, search?: string) => string} */
export const sessionUrl = (label, request = null, search = sharedSearch()) =>
  new URL(`session/${encodeURIComponent(label)}${request ? `/${request}` : ""}${search}`, ROOT).href;

/**
 * @param {string} url
 * @param {boolean} replace Whether it takes the place of the current entry in the browser's history.
 */
export function navigate(url, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * Keeps a setting in the address. An empty value removes it.
 * @param {Record<string, string>} settings
 */
export function setQuery(settings) {
  const url = new URL(location.href);
  for (const [key, value] of Object.entries(settings)) {
    if (value) url.searchParams.set(key, value);
    else url.searchParams.delete(key);
  }
  navigate(url.href, true);
}
