// Keeps a page current: it fetches itself again, and each [data-live] part is patched where it differs.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;
const LONGEST_PAUSE_MS = 30000; // in a hidden tab, or while text is selected
let latestRefresh = 0;
let refreshedAt = Date.now();

const paragraph = (className, textContent) => Object.assign(document.createElement("p"), { className, textContent });

// Patching, unlike replacing, keeps the focus, the scroll position and whatever the reader has opened.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  if (shown.isEqualNode(fresh) || shown.matches("dialog[open], :focus:is(input, textarea)")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, [...fresh.childNodes]);
}

// What has a key never turns into something else, so a button cannot change its meaning under a finger.
const keyOf = (node) => node?.id || (node?.dataset?.api && `${node.dataset.api} ${node.dataset.body}`);

function patchChildren(parent, children) {
  const wanted = new Set(children.map(keyOf));
  const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
  for (const [key, child] of keyed) if (!wanted.has(key)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    const match = keyOf(child) ? keyed.get(keyOf(child)) : !keyOf(next) && next;
    if (match?.nodeName !== child.nodeName) {
      parent.insertBefore(child, next);
      continue;
    }
    keyed.delete(keyOf(child));
    while (next && next !== match && next.nodeType === Node.TEXT_NODE) next = removeAndStep(next);
    if (match === next) next = next.nextSibling;
    else parent.insertBefore(match, next);
    patch(match, child);
  }
  while (next) next = removeAndStep(next);
}

function removeAndStep(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// Local times, and each cell's column title, which a phone shows in place of the table's head.
function dress(page) {
  showLocalTimes(page);
  for (const table of page.querySelectorAll("table.records")) {
    const titles = [...table.tHead.rows[0].cells].map((cell) => (cell.firstElementChild ? "" : cell.textContent));
    for (const cell of table.querySelectorAll("td")) {
      if (titles[cell.cellIndex] && cell.textContent.trim()) cell.dataset.title = titles[cell.cellIndex];
    }
  }
}

async function refresh() {
  const turn = ++latestRefresh;
  refreshedAt = Date.now();
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.redirected) return location.assign(response.url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if ([403, 404].includes(response.status) && page.getElementById("problem")) return location.reload();
    if (turn !== latestRefresh) return;
    // A search that is refused, such as a half-typed matcher, says why in place of its results.
    const refusal = response.status === 400 && page.querySelector("#problem p")?.textContent.replaceAll("`", "");
    const results = refusal && document.querySelector("main > [data-live]:not(:has([role=search]))");
    if (results) return results.replaceChildren(paragraph("notice warning", refusal));
    if (!page.getElementById("stale")) throw new Error("a proxy's page, not knockon's");
    dress(page);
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
    document.title = document.title.replace(/^(Not updating: )?/, "Not updating: ");
    showLocalTimes(stale);
  }
}

async function keepCurrent() {
  const started = performance.now();
  const selecting = document.hasFocus() && !getSelection().isCollapsed;
  if (!(document.hidden || selecting) || Date.now() - refreshedAt > LONGEST_PAUSE_MS) await refresh();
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

dress(document);
if (document.getElementById("stale")) {
  setTimeout(keepCurrent, REFRESH_MS);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}
