// Every form that changes something. Its data- attributes say how:
//   command    the method and address; {name} in it takes that field out of the body
//   body       JSON that is always sent
//   selection  the key under which the selected rows or nodes are sent
//   etag       the version that a save starts from
//   then       where to go afterwards; {id} in it is from the answer. Default: refresh this page.
// A button's data-show names a function of previews.js, which shows the answer in the form.
// data-preview does the same with a dry run.
import { alert, bodyOf, clearProblems, placeProblems } from "./fields.js";
import { refresh } from "./live.js";
import { call, on, toast } from "./page.js";
import * as previews from "./previews.js";
import { picked, unpickAll } from "./selection.js";

const filled = (template, value) => template.replace(/{(\w+)}/g, (_, key) => encodeURIComponent(value(key)));

function send(form, isDryRun) {
  const body = bodyOf(form);
  if (form.dataset.selection) body[form.dataset.selection] = picked();
  const [method, template] = form.dataset.command.split(" ");
  const url = filled(template, (key) => {
    const value = body[key];
    delete body[key];
    return value;
  });
  return call(method, url + (isDryRun ? "?dry_run=true" : ""), body, form.dataset.etag);
}

export function outcomeOf(answer, done) {
  const waits = answer.release ? "It waits for approval in a release." : null;
  const outcome = waits ?? (answer.changed === false ? "Nothing changed." : (done ?? "Done."));
  return [outcome, ...(answer.notes ?? [])].join("\n");
}

/** Do something for a form, and show in it why that was refused. What was typed stays. */
export async function attempt(form, act) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  clearProblems(form);
  try {
    await act();
  } catch (error) {
    const [homeless, output] = [placeProblems(form, error), form.querySelector("output")];
    if (output) output.append(...homeless.map(alert));
    else toast(error.message, "failed");
    form.dispatchEvent(new CustomEvent("refused", { detail: error.problem, bubbles: true }));
  } finally {
    form.ariaBusy = null;
  }
}

on("submit", "form[data-command]", (form, event) => {
  event.preventDefault();
  const { preview, show = preview } = event.submitter?.dataset ?? {};
  attempt(form, async () => {
    const answer = await send(form, preview);
    if (show) return form.querySelector("output").append(...previews[show](answer, form));
    form.dispatchEvent(new CustomEvent("answered", { detail: answer, bubbles: true }));
    if (form.dataset.then) {
      if (answer.notes?.length || answer.release) sessionStorage.toast = outcomeOf(answer);
      return location.assign(filled(form.dataset.then, (key) => answer[key]));
    }
    if (form.dataset.etag) form.dataset.etag = answer.etag;
    if (form.dataset.selection) unpickAll();
    form.closest("dialog")?.close();
    if (form.closest("dialog")) form.reset();
    form.closest(".menu")?.removeAttribute("open");
    await refresh();
    toast(outcomeOf(answer, form.dataset.done));
  });
});

if (sessionStorage.toast) toast(sessionStorage.toast);
sessionStorage.removeItem("toast");
