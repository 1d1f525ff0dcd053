// Times arrive in UTC, and are shown in the reader's zone.
"use strict";

const TIME_FORMATS = (() => {
  const day = { month: "short", day: "numeric" };
  const minute = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const clock = { ...minute, second: "2-digit" };
  const styles = {
    day,
    minute,
    clock,
    full: { ...day, ...clock },
    dayAndYear: { ...day, year: "numeric" },
    fullAndYear: { ...day, ...clock, year: "numeric" },
    exact: { ...day, ...clock, year: "numeric", timeZoneName: "short" },
  };
  return Object.fromEntries(
    Object.entries(styles).map(([name, style]) => [name, new Intl.DateTimeFormat(undefined, style)]),
  );
})();

function relativeTime(date) {
  const seconds = (date - Date.now()) / 1000;
  const units = [["days", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? units.at(-1);
  const count = Math.floor(Math.abs(seconds) / size);
  if (count === 0) return "now";
  return seconds > 0 ? `in ${count} ${unit}` : `${count} ${unit} ago`;
}

function localTime(date, style) {
  if (style === "relative") return relativeTime(date);
  const otherYear = date.getFullYear() !== new Date().getFullYear();
  const withYear = otherYear && { day: "dayAndYear", full: "fullAndYear" }[style];
  return TIME_FORMATS[withYear || style].format(date);
}

function showLocalTimes(root) {
  for (const element of root.querySelectorAll("[data-as]")) {
    const date = new Date(element.getAttribute("datetime") ?? element.dataset.at);
    const text = localTime(date, element.dataset.as);
    if (element.textContent !== text) element.textContent = text;
  }
  for (const element of root.querySelectorAll("[data-zone]")) {
    element.textContent = TIME_FORMATS.full.resolvedOptions().timeZone;
  }
}

document.addEventListener("mouseover", ({ target }) => {
  if (target.localName === "time") target.title = localTime(new Date(target.dateTime), "exact");
});
