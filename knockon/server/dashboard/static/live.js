// Keeps a page current: it fetches itself again, and each [data-live] part is patched where it differs.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
let latestRefresh = 0;

// Patching, unlike replacing, keeps the focus, the scroll position and whatever the reader has opened.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  if (shown.isEqualNode(fresh) || shown.matches("dialog[open]")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    // An element with an id never turns into another, so a button cannot change its target under a finger.
    const match = child.id ? [...shown.children].find(({ id }) => id === child.id) : !next?.id && next;
    if (match?.nodeName !== child.nodeName) {
      shown.insertBefore(child, next);
      continue;
    }
    if (match === next) next = next.nextSibling;
    else shown.insertBefore(match, next);
    patch(match, child);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

async function refresh() {
  const turn = ++latestRefresh;
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.redirected) return location.assign(response.url);
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok && !document.getElementById("problem")) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== latestRefresh) return;
    showLocalTimes(page);
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) patch(part, fresh);
    }
    document.title = page.title;
    document.dispatchEvent(new Event("refreshed"));
    stale.querySelector("time").dateTime = new Date().toISOString();
    stale.hidden = true;
  } catch {
    stale.hidden = false; // An old picture must never pass for a quiet night.
    showLocalTimes(stale);
  }
}

async function keepCurrent() {
  const started = performance.now();
  const selecting = document.hasFocus() && !getSelection().isCollapsed;
  if (!document.hidden && !selecting) await refresh();
  setTimeout(keepCurrent, Math.max(REFRESH_MS, 4 * (performance.now() - started)));
}

// A search changes the URL as it is typed, so the view can be shared and reloaded.
document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[role=search]")) return;
  const fields = [...new FormData(target.form)].filter(([, value]) => value);
  history.replaceState(null, "", location.pathname + (fields.length ? `?${new URLSearchParams(fields)}` : ""));
  clearTimeout(target.form.pending);
  target.form.pending = setTimeout(refresh, 120);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

showLocalTimes(document);
if (document.getElementById("stale")) {
  setTimeout(keepCurrent, REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
