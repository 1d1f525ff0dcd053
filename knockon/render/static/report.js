// The report reads well without this script. It adds the filter, and opens the rule that an arrow leads to.

const search = document.getElementById("search");
const MATCHER = /([^\s,{}=!~"]+)\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s,}]*))/g;
let entries;

// Each later hundred rules is in a <noscript>, which the parser passes over as text, so the page opens at once.
function unpackBlock() {
  const block = document.querySelector("noscript")?.parentElement;
  if (!block) return false;
  block.innerHTML = block.firstElementChild.textContent;
  showLocalTimes(block);
  return true;
}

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
  while (unpackBlock());
  const rules = [...document.querySelectorAll(".rule")];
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
  if (!location.hash.startsWith("#rule-")) return;
  let rule;
  while (!(rule = document.getElementById(location.hash.slice(1)))) if (!unpackBlock()) return;
  if (rule.hidden) {
    search.value = "";
    filterRules();
  }
  rule.open = true;
  rule.scrollIntoView({ block: "center" });
}

search?.addEventListener("input", filterRules);
addEventListener("hashchange", openLinkedRule);
showLocalTimes(document);
openLinkedRule();
const unpackRest = () => unpackBlock() && setTimeout(unpackRest);
requestAnimationFrame(() => setTimeout(unpackRest, 100));
