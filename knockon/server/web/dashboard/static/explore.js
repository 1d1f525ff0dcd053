// The Explore page. The query lives in the URL's fragment, so a view can be shared without reaching any log.
"use strict";

const SHOWN_ROWS = 500;
const editor = document.getElementById("editor");
const [chart, table, summary, complaint] = ["chart", "rows", "summary", "complaint"].map((id) => document.getElementById(id));
let plotlyLoaded;
let latestQuery = 0;

function loadPlotly() {
  plotlyLoaded ??= new Promise((onload, reject) => {
    const onerror = () => {
      plotlyLoaded = undefined;
      reject(new Error("the chart library did not load"));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: chart.dataset.library, onload, onerror }));
  });
  return plotlyLoaded;
}

async function drawChart({ data, layout }) {
  await loadPlotly();
  const { color, borderTopColor: line, fontFamily: family } = getComputedStyle(chart);
  const axis = { gridcolor: line, zerolinecolor: line, linecolor: line, automargin: true };
  const themed = {
    ...layout,
    template: { layout: { xaxis: axis, yaxis: axis } },
    font: { color, family },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { t: layout.title?.text ? 40 : 20, r: 20, b: 40, l: 50 },
  };
  chart.hidden = false;
  await Plotly.react(chart, data, themed, { responsive: true, displayModeBar: false });
}

function drawTable({ columns, rows, truncated, seconds, figure }) {
  const cell = (tag, value, place) =>
    Object.assign(document.createElement(tag), {
      textContent: value === null ? "null" : typeof value === "object" ? asText(value) : value,
      className: value === null ? "muted" : rows.some((row) => ["number", "bigint"].includes(typeof row[place])) ? "amount" : "",
    });
  table.replaceChildren();
  table.createTHead().insertRow().append(...columns.map((name, place) => cell("th", name, place)));
  const body = table.createTBody();
  for (const row of rows.slice(0, SHOWN_ROWS)) body.insertRow().append(...row.map((value, place) => cell("td", value, place)));
  const count = `${truncated ? "More than " : ""}${rows.length.toLocaleString()} row${rows.length === 1 ? "" : "s"}`;
  const shown = rows.length > SHOWN_ROWS ? `; the table shows the first ${SHOWN_ROWS}` : "";
  const drawn = truncated && figure ? `, and the chart only the first ${rows.length.toLocaleString()}` : "";
  summary.textContent = `${count} in ${seconds.toFixed(2)} s${shown}${drawn}`;
  document.getElementById("columns").replaceChildren(...columns.map((name) => new Option(name)));
}

async function reporting(work) {
  complaint.textContent = "";
  editor.ariaBusy = "true";
  await work().catch((error) => (complaint.textContent = inFormWords(editor, error.message)[0]));
  editor.ariaBusy = null;
}

// A JavaScript number would round an integer above 2^53.
function exactly(key, value, context) {
  const isLarge = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isLarge ? BigInt(context.source) : value;
}
const asText = (value) => JSON.stringify(value, (key, part) => (typeof part === "bigint" ? String(part) : part));

async function runQuery() {
  const turn = ++latestQuery;
  const query = readFields(editor, {});
  history.replaceState(null, "", `#${new URLSearchParams(query)}`);
  document.getElementById("result").hidden = chart.hidden = true;
  const text = await (await callApi("POST", "query", query)).text();
  const answer = JSON.parse(text, exactly);
  if (turn !== latestQuery) return;
  drawTable(answer);
  document.getElementById("result").hidden = false;
  if (answer.chart_problem) throw new Error(answer.chart_problem);
  if (answer.figure) await drawChart(JSON.parse(text).figure);
}

async function downloadCsv() {
  const response = await callApi("POST", "query/csv", { sql: editor.elements.sql.value });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: "knockon.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function listTables() {
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  for (const [name, columns] of Object.entries(await (await callApi("GET", "query/tables")).json())) {
    const entry = document.getElementById("tables").appendChild(element("li"));
    entry.append(element("code", name), element("small", columns.join(", ")));
  }
}

function openFromUrl() {
  const query = new URLSearchParams(location.hash.slice(1));
  if (!query.has("sql")) return;
  for (const field of editor.querySelectorAll("[name]")) field.value = query.get(field.name) ?? "";
  reporting(runQuery);
}

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  reporting(runQuery);
});
editor.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && editor.requestSubmit());
editor.elements.chart.addEventListener("change", () => editor.requestSubmit());
document.getElementById("download").addEventListener("click", () => reporting(downloadCsv));
document.querySelector("#save form").addEventListener("submit", ({ target }) => {
  target.dataset.body = JSON.stringify(readFields(editor, {}));
});
addEventListener("hashchange", openFromUrl);
openFromUrl();
listTables().catch((error) => (complaint.textContent = inFormWords(editor, error.message)[0]));
