// Every change goes through the API. A button or form names its call, and needs no script of its own:
//   data-api="POST jobs"      the method, and the path under /api/v1/
//   data-body='{...}'         JSON to send; a form's fields are added to it ("a.0.b" nests)
//   data-confirm="Sure?"      asks first
//   data-then="/jobs/{id}"    goes there afterwards, filled from the answer; otherwise the page refreshes
//   data-done="Saved"         says so afterwards
//   data-reveal="secret"      shows that part of the answer, once
//   data-preview="POST x"     as a form is filled in, shows what that route understood of it
//   data-careful              asks first if the call would replace something
// A menu marked data-names chooses what the field after it is called, such as "above" or "below".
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
  throw new Error(problem.detail);
}

// "{name}" takes that value out of `values` and into the path.
function fillPath(path, values) {
  return path.replace(/{(\w+)}/g, (_, name) => {
    const value = encodeURIComponent(values[name]);
    delete values[name];
    return value;
  });
}

function send(element, api, query = {}) {
  const [method, pattern] = api.split(" ");
  const body = JSON.parse(element.dataset.body ?? "{}");
  if (element.localName === "form") readFields(element, body);
  const path = fillPath(pattern, body);
  const file = element.querySelector("input[type=file]:enabled")?.files[0];
  if (file) Object.assign(query, body, element.dataset.fileName && { [element.dataset.fileName]: file.name });
  const search = Object.keys(query).length ? `?${new URLSearchParams(query)}` : "";
  return callApi(method, path + search, file ?? (Object.keys(body).length ? body : undefined));
}

// The answer, or nothing if the person would rather keep what it would replace.
async function sendCarefully(element) {
  try {
    return await send(element, element.dataset.api, { replace: false });
  } catch (error) {
    if (!error.message.startsWith("this would replace")) throw error;
    if (confirm(`${asSentence(error.message)}. Go on?`)) return send(element, element.dataset.api);
  }
}

async function act(element) {
  const { api, confirm: question, then, done, reveal, careful } = element.dataset;
  if (element.ariaBusy || (question && !confirm(question))) return;
  clearMistakes(element);
  element.ariaBusy = "true";
  try {
    const response = await (careful === undefined ? send(element, api) : sendCarefully(element));
    if (!response) return;
    const answer = response.status === 204 ? {} : await response.json();
    // The fragment may hold a shared query, and must outlive logging in.
    if (then) return location.assign(fillPath(then, answer) + (location.pathname === "/login" ? location.hash : ""));
    element.closest("dialog")?.close();
    element.reset?.();
    if (reveal) revealOnce(answer[reveal]);
    if (done) toast(done, "good");
    await refresh();
  } catch (error) {
    if (element.localName === "form") showMistake(element, error.message);
    else toast(inFormWords(element, error.message)[0], "critical");
  } finally {
    element.ariaBusy = null;
  }
}

async function preview(form) {
  const turn = (form.previews = (form.previews ?? 0) + 1);
  let answer;
  try {
    answer = await (await send(form, form.dataset.preview)).json();
  } catch (error) {
    const [text, field] = inFormWords(form, error.message);
    answer = { understood: [], doubts: [field ? `${titleOf(field)}: ${text}` : text] };
  }
  if (turn !== form.previews) return;
  form.querySelector(".understood").replaceChildren(...answer.understood.map((text) => paragraph("", text)), ...answer.doubts.map((text) => paragraph("warning", text)));
}

function revealOnce(value) {
  const dialog = document.getElementById("reveal");
  const field = dialog.querySelector("input");
  field.value = value.startsWith("/") ? location.origin + value : value;
  dialog.onclose = () => (field.value = "");
  dialog.showModal();
  field.select();
}

function toast(text, tone) {
  const note = paragraph(`notice ${tone}`, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "good" ? 4000 : 12000);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.api) act(button);
  if (button?.dataset.open) document.getElementById(button.dataset.open).showModal();
  if (button?.matches("[data-close]")) button.closest("dialog").close();
});

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.api) return;
  event.preventDefault();
  act(event.target);
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.dataset.preview) return;
  clearTimeout(form.pending);
  form.pending = setTimeout(preview, 250, form);
});
