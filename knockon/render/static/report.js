// The report reads well without this script. It adds the filter, and opens the rule that an arrow leads to.

const search = document.getElementById("search");
const rules = [...document.querySelectorAll(".rule")];
const MATCHER = /([^\s,{}=!~"]+)\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s,}]*))/g;
let entries;

// A test of one item's labels, with Alertmanager's meaning: a missing label is empty, and patterns are anchored.
function matcher([, name, operator, quoted, bare]) {
  const value = quoted?.replace(/\\(["\\])/g, "$1") ?? bare;
  let accepts = (text) => text === value;
  if (operator.includes("~")) {
    try {
      const pattern = new RegExp(`^(?:${value})$`);
      accepts = (text) => pattern.test(text);
    } catch {
      return () => true; // it is still being typed
    }
  }
  return (labels) => accepts(Object.hasOwn(labels, name) ? labels[name] : "") !== operator.startsWith("!");
}

// A rule is shown if its sentence has every word, and one of its items meets every matcher.
function filterRules() {
  entries ??= rules
    .map((rule) => rule.querySelector(".sentence"))
    .map((sentence) => ({ text: sentence.textContent.toLowerCase(), items: JSON.parse(sentence.dataset.items) }));
  const tests = [...search.value.matchAll(MATCHER)].map(matcher);
  const words = search.value.replace(MATCHER, " ").toLowerCase().split(/[\s,{}]+/).filter(Boolean);
  entries.forEach(({ text, items }, place) => {
    const found = words.every((word) => text.includes(word));
    rules[place].hidden = !(found && items.some((labels) => tests.every((test) => test(labels))));
  });
  for (const block of document.querySelectorAll(".block")) {
    block.hidden = !block.querySelector(".rule:not([hidden])");
  }
  const shown = rules.filter((rule) => !rule.hidden).length;
  document.getElementById("matches").value = search.value.trim() ? `${shown} of ${rules.length}` : "";
}

function openLinkedRule() {
  const rule = document.getElementById(location.hash.slice(1));
  if (!rule?.matches(".rule")) return;
  if (rule.hidden) {
    search.value = "";
    filterRules();
  }
  rule.open = true;
  rule.scrollIntoView({ block: "center" });
}

search?.addEventListener("input", filterRules);
addEventListener("hashchange", openLinkedRule);
// Writing ten thousand local times at once would hold the page up, so each part waits until it is near.
const nearby = new IntersectionObserver(
  (parts) => parts.filter((part) => part.isIntersecting).forEach((part) => showLocalTimes(part.target)),
  { rootMargin: "2000px" },
);
for (const part of document.querySelectorAll(".heading, .block, #schedules")) nearby.observe(part);
openLinkedRule();
