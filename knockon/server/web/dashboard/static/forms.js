// Reading a form's fields, and saying beside a field what is wrong with it.
"use strict";

const splitList = (text) => text.split(/[,\n]/).map((part) => part.trim()).filter(Boolean);
const FIELD_READERS = {
  text: (field) => (field.type === "password" ? field.value : field.value.trim()),
  number: (field) => field.valueAsNumber,
  percent: (field) => field.valueAsNumber / 100,
  duration: readDuration,
  list: (field) => splitList(field.value),
  lines: (field) => field.value.split("\n").map((line) => line.trim()).filter(Boolean),
  pairs: (field) => Object.fromEntries(FIELD_READERS.lines(field).map(splitPair)),
  json: (field) => JSON.parse(field.value),
};

// The API reads a bare number as seconds, which is seldom what a person means by it.
function readDuration(field) {
  const text = field.value.trim();
  if (Number(text)) throw new Error(`add a unit: ${text}s, ${text}m or ${text}h - at \`$.${field.name}\``);
  return text;
}

function splitPair(line) {
  const [name, ...rest] = line.split("=");
  return [name.trim(), rest.join("=").trim()];
}

function readFields(form, body) {
  for (const menu of form.querySelectorAll("[data-names]")) menu.nextElementSibling.name = menu.value;
  for (const field of form.querySelectorAll("[name]:enabled")) {
    const unchecked = ["checkbox", "radio"].includes(field.type) && !field.checked;
    // A menu always has a value, which counts in an optional group only once something is typed there.
    const group = field.closest("[data-optional]");
    if (group && ![...group.querySelectorAll("input")].some((each) => each.value.trim())) continue;
    if (unchecked || !field.value.trim() || field.type === "file") continue;
    const value = FIELD_READERS[field.dataset.type ?? (field.type === "number" ? "number" : "text")](field);
    const keys = field.name.split(".");
    const last = keys.pop();
    const nest = (parent, key, place) => (parent[key] ??= /^\d+$/.test(keys[place + 1] ?? last) ? [] : {});
    const parent = keys.reduce(nest, body);
    parent[last] = field.type === "checkbox" ? (parent[last] ?? []).concat(value) : value;
  }
  return body;
}

// The API's validation, in a form's words.
const REWORDINGS = [
  [/^the (body|query string): /, ""],
  [/ - at `\$.*`$/, ""],
  [/^Object missing required field `.*`/, "fill this in"],
  [/^Expected `array` of length >= 1/, "name at least one"],
  [/^Expected `array` of length <= (\d+)/, "name at most $1"],
  [/^Expected `str` of length >= \d+/, "this is too short"],
  [/^Expected `str` of length <= (\d+)/, "use at most $1 characters"],
  [/^Expected `str` matching regex .*/, "this has characters that it may not have"],
  [/^Expected `(?:int|float)` ([<>]=?) (.*)/, (_, sign, bound) => `this must be ${BOUNDS[sign]} ${Number(bound)}`],
  [/^Expected `int.*/, "this must be a whole number"],
  [/^Expected `float.*/, "this must be a number"],
];
const BOUNDS = { "<": "below", "<=": "at most", ">": "above", ">=": "at least" };
const OPTION = /`(\w+)`|--([a-z][a-z-]*)/g;

const asSentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));

function fieldNamed(form, name) {
  const fields = [...form.querySelectorAll("[name]:not([type=hidden])")];
  return fields.find((field) => field.name === name) ?? fields.find((field) => field.name.endsWith(`.${name}`));
}

// The field that a path such as "$.thresholds[0].hold" leads to, or the nearest one.
function fieldAt(form, path) {
  const keys = path.split(/[.[\]]+/).filter(Boolean);
  for (; keys.length; keys.pop()) if (fieldNamed(form, keys.join("."))) return fieldNamed(form, keys.join("."));
}

function titleOf(field) {
  const label = field.closest("label");
  return field.ariaLabel ?? (label.querySelector("span") ?? label).firstChild.textContent.trim();
}

// The message with the form's titles in place of the API's names, and the field that it is about.
function inFormWords(form, message) {
  const missing = message.match(/missing required field `(.*?)`/)?.[1] ?? "";
  let field = fieldAt(form, `${message.match(/ - at `\$(.*)`$/)?.[1] ?? ""}.${missing}`);
  const reworded = REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), message);
  const text = reworded.replace(OPTION, (whole, key, option) => {
    const named = fieldNamed(form, key ?? option.replaceAll("-", "_"));
    field ??= named;
    return named ? `“${titleOf(named)}”` : whole;
  });
  return [asSentence(text), field];
}

function clearMistakes(form) {
  form.querySelector(":scope > [role=alert]")?.replaceChildren();
  for (const note of form.querySelectorAll(".mistake")) note.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
}

function showMistake(form, message) {
  const [textContent, field] = inFormWords(form, message);
  if (!field) return void (form.querySelector(":scope > [role=alert]").textContent = textContent);
  field.closest("details")?.setAttribute("open", "");
  field.closest("label").append(Object.assign(document.createElement("span"), { className: "mistake", role: "alert", textContent }));
  field.ariaInvalid = "true";
  field.focus();
}

// Times that are typed are in the reader's own zone.
for (const field of document.querySelectorAll("input[name=zone]")) field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
