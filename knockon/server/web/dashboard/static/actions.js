// Every change goes through the API. A button or form names its call, and needs no script of its own:
//   data-api="POST jobs"      the method, and the path under /api/v1/
//   data-body='{...}'         JSON to send; a form's fields are added to it ("a.0.b" nests)
//   data-confirm="Sure?"      asks first
//   data-then="/jobs/{id}"    goes there afterwards, filled from the answer; otherwise the page refreshes
//   data-done="Saved"         says so afterwards
//   data-reveal="secret"      shows that part of the answer, once
// A form with a file sends the file as the body, and its other fields in the query string.
"use strict";

async function callApi(method, path, body) {
  const isFile = body instanceof File;
  const response = await fetch(`/api/v1/${path}`, {
    method,
    headers: {
      "X-CSRF-Token": document.querySelector("meta[name=csrf]").content,
      "Content-Type": isFile ? "application/octet-stream" : "application/json",
    },
    body: isFile || body === undefined ? body : JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("the server cannot be reached")));
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `${response.status} ${response.statusText}` }));
  throw new Error(problem.detail.replace(/^the body: /, ""));
}

const splitList = (text) => text.split(/[,\n]/).map((part) => part.trim()).filter(Boolean);
const FIELD_READERS = {
  text: (field) => (field.type === "password" ? field.value : field.value.trim()),
  number: (field) => field.valueAsNumber,
  percent: (field) => field.valueAsNumber / 100,
  list: (field) => splitList(field.value),
  pairs: (field) => Object.fromEntries(field.value.split("\n").filter((line) => line.trim()).map(splitPair)),
  json: (field) => JSON.parse(field.value),
};

function splitPair(line) {
  const [name, ...rest] = line.split("=");
  return [name.trim(), rest.join("=").trim()];
}

function readFields(form, body) {
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const unchecked = ["checkbox", "radio"].includes(field.type) && !field.checked;
    if (unchecked || !field.value.trim() || field.type === "file") continue;
    const value = FIELD_READERS[field.dataset.type ?? (field.type === "number" ? "number" : "text")](field);
    const keys = field.name.split(".");
    const last = keys.pop();
    const nest = (parent, key, place) => (parent[key] ??= /^\d+$/.test(keys[place + 1] ?? last) ? [] : {});
    const parent = keys.reduce(nest, body);
    parent[last] = field.type === "checkbox" ? [...(parent[last] ?? []), value] : value;
  }
  return body;
}

// "{name}" takes that value out of `values` and into the path.
function fillPath(path, values) {
  return path.replace(/{(\w+)}/g, (_, name) => {
    const value = encodeURIComponent(values[name]);
    delete values[name];
    return value;
  });
}

function send(element) {
  const [method, pattern] = element.dataset.api.split(" ");
  const body = JSON.parse(element.dataset.body ?? "{}");
  if (element.localName === "form") readFields(element, body);
  const path = fillPath(pattern, body);
  const file = element.querySelector("input[type=file]:enabled")?.files[0];
  if (!file) return callApi(method, path, Object.keys(body).length ? body : undefined);
  const fileName = element.dataset.fileName ? { [element.dataset.fileName]: file.name } : {};
  return callApi(method, `${path}?${new URLSearchParams({ ...body, ...fileName })}`, file);
}

async function act(element) {
  const { confirm: question, then, done, reveal } = element.dataset;
  if (element.ariaBusy || (question && !confirm(question))) return;
  const complaint = element.querySelector("[role=alert]");
  complaint?.replaceChildren();
  element.ariaBusy = "true";
  try {
    const response = await send(element);
    const answer = response.status === 204 ? {} : await response.json();
    if (then) return location.assign(fillPath(then, answer));
    element.closest("dialog")?.close();
    element.reset?.();
    if (reveal) revealOnce(answer[reveal]);
    if (done) toast(done, "good");
    await refresh();
  } catch (error) {
    if (complaint) complaint.textContent = asSentence(error.message);
    else toast(asSentence(error.message), "critical");
  } finally {
    element.ariaBusy = null;
  }
}

const asSentence = (text) => text.replace(/^(the|this|there|an?|too|log|choose) /, (word) => word[0].toUpperCase() + word.slice(1));

function revealOnce(value) {
  const dialog = document.getElementById("reveal");
  const field = dialog.querySelector("input");
  field.value = value.startsWith("/") ? location.origin + value : value;
  dialog.onclose = () => (field.value = "");
  dialog.showModal();
  field.select();
}

function toast(text, tone) {
  const note = Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: text });
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "good" ? 4000 : 12000);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.api) act(button);
  if (button?.dataset.open) document.getElementById(button.dataset.open).showModal();
  if (button?.matches("[data-close]")) button.closest("dialog").close();
});

// A menu marked data-names chooses what the field after it is called, such as "above" or "below".
document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  for (const menu of event.target.querySelectorAll("[data-names]")) menu.nextElementSibling.name = menu.value;
  act(event.target);
});
