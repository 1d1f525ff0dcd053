// Reads out the value under the pointer, at the same moment in every chart of a host.
"use strict";

function readOut(chart, share) {
  const { since, until, points } = JSON.parse(chart.dataset.series);
  const cursor = chart.querySelector(".cursor");
  const reading = chart.querySelector(".reading");
  chart.classList.toggle("pointed", share !== null && points.length > 0);
  if (!chart.classList.contains("pointed")) return;
  const wanted = since + share * (until - since);
  const [time, value] = points.reduce((best, point) => (Math.abs(point[0] - wanted) < Math.abs(best[0] - wanted) ? point : best));
  for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${(100 * (time - since)) / (until - since)}%`);
  reading.textContent = `${localTime(new Date(time * 1000), "full")} · ${value}`;
}

let pointedAt = null;

function readOutAll() {
  for (const chart of document.querySelectorAll("[data-series]")) readOut(chart, pointedAt);
}

document.addEventListener("pointermove", ({ target, clientX }) => {
  const box = target.closest?.("[data-series] .plot")?.getBoundingClientRect();
  if (!box && pointedAt === null) return;
  pointedAt = box ? (clientX - box.left) / box.width : null;
  readOutAll();
});
document.addEventListener("refreshed", () => pointedAt === null || readOutAll());
