// The report reads well without this script. It adds the filter, and opens the rule that an arrow leads to.

const search = document.getElementById("search");
const rules = [...document.querySelectorAll(".rule")];
let sentences;

function filterRules() {
  sentences ??= rules.map((rule) => rule.querySelector(".sentence").textContent.toLowerCase());
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  rules.forEach((rule, place) => (rule.hidden = !words.every((word) => sentences[place].includes(word))));
  for (const block of document.querySelectorAll(".block")) {
    block.hidden = !block.querySelector(".rule:not([hidden])");
  }
  const shown = rules.filter((rule) => !rule.hidden).length;
  document.getElementById("matches").value = words.length ? `${shown} of ${rules.length}` : "";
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
