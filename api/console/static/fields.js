// A form's fields as a JSON body, and a refusal's causes beside those fields.
// A dotted name nests. An empty field is left out. A JSON field named "*" gives the other keys.
import { element } from "./page.js";

const parts = (text, separator) => text.split(separator).filter((part) => part.trim());

const READERS = {
  list: (text) => parts(text, ",").map((part) => part.trim()),
  values: (text) => READERS.list(text).map((part) => (/^\d+$/.test(part) ? Number(part) : part)),
  number: Number,
  json: JSON.parse,
  pairs: (text) => Object.fromEntries(parts(text, "\n").map(pair)),
};

function pair(line) {
  const sign = line.indexOf("=");
  if (sign < 0) throw new Error(`Write "${line}" as name=value.`);
  return [line.slice(0, sign).trim(), line.slice(sign + 1)];
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  try {
    return (READERS[field.dataset.as ?? field.type] ?? String)(field.value);
  } catch ({ message }) {
    throw Object.assign(new Error(message), { problem: { errors: [{ message, field: field.name }] } });
  }
}

export function bodyOf(form) {
  const fields = [...form.elements].filter((field) => field.name && field.value);
  const rest = fields.find((field) => field.name === "*");
  const body = { ...JSON.parse(form.dataset.body ?? "{}"), ...(rest && valueOf(rest)) };
  for (const field of fields.filter((field) => field !== rest)) {
    const keys = field.name.split(".");
    const last = keys.pop();
    keys.reduce((within, key) => (within[key] ??= {}), body)[last] = valueOf(field);
  }
  return body;
}

export function clearProblems(form) {
  for (const shown of form.querySelectorAll(".error")) shown.remove();
  for (const field of form.elements) field.removeAttribute("aria-invalid");
  form.querySelector("output")?.replaceChildren();
}

/** Returns the causes that belong to no field. */
export function placeProblems(form, error) {
  const places = error.problem?.errors ?? [{ message: error.message, field: "" }];
  const homeless = [];
  for (const { message, field: name, task } of places) {
    const isOf = (field) => field.name && `${name}.`.startsWith(`${field.name}.`);
    const field = [...form.elements].find(isOf);
    if (!field) {
      homeless.push([task, name, message].filter(Boolean).join(": "));
      continue;
    }
    field.setAttribute("aria-invalid", "true");
    field.closest("details")?.setAttribute("open", "");
    (field.closest(".editor") ?? field).after(alert(message));
  }
  form.querySelector("[aria-invalid]")?.focus();
  return homeless;
}

export const alert = (text) => Object.assign(element("span", "error", text), { role: "alert" });
