// The code editor, and what goes with it: the schedule's preview, debugging, and stale saves.
import { attempt } from "./commands.js";
import { bodyOf } from "./fields.js";
import { follow } from "./logs.js";
import { call, each, element, on, page } from "./page.js";
import { localTime, table } from "./previews.js";

function insert(text) {
  document.querySelector(".editor textarea").focus();
  document.execCommand("insertText", false, text); // unlike setRangeText, it can be undone
}

each(".editor textarea", (area) => {
  const gutter = area.previousElementSibling;
  const number = () => (gutter.textContent = area.value.split("\n").map((_, n) => n + 1).join("\n"));
  number();
  area.addEventListener("input", number);
  area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
});

// Tab indents. After Escape it leaves the editor, so that the keyboard is never trapped.
let lastKey;
on("keydown", ".editor textarea", (area, event) => {
  const line = area.value.slice(0, area.selectionStart).split("\n").pop();
  const typed = { Tab: lastKey !== "Escape" && "    ", Enter: `\n${line.match(/^\s*/)[0]}` }[event.key];
  lastKey = event.key;
  if (!typed || event.shiftKey || event.isComposing || area.readOnly) return;
  event.preventDefault();
  insert(typed);
});

on("keydown", "form[data-etag]", (form, event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

// What is typed and not saved.
on("input", "form[data-etag]", (form) => form.classList.add("unsaved"));
on("answered", "form[data-etag]", (form) => form.classList.remove("unsaved"));
addEventListener("beforeunload", (event) => document.querySelector(".unsaved") && event.preventDefault());

// Until someone types, the form follows what others save.
document.addEventListener("refreshed", () => {
  const form = document.querySelector("form[data-etag]:not(.unsaved)");
  const saved = document.querySelector("[data-saved]")?.dataset.saved;
  if (form && saved && saved !== form.dataset.etag && !form.ariaBusy) location.reload();
});

on("refused", "form[data-differences]", async (form, { detail }) => {
  if (!detail?.current) return;
  const { version, author } = detail.current;
  const base = form.dataset.etag.replaceAll('"', "");
  const response = await fetch(`${form.dataset.differences}?from=${base}&to=${version}`);
  const theirs = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("#difference");
  const overwrite = element("button", "danger", `Save mine over ${author}'s ${version}`);
  overwrite.addEventListener("click", () => (form.dataset.etag = version));
  form.querySelector("output").append(theirs, element("div", "row", overwrite));
});

on("click", "[data-schedule-preview]", ({ form, dataset, nextElementSibling: shown }) =>
  attempt(form, async () => {
    shown.replaceChildren();
    const schedule = bodyOf(form).schedule ?? JSON.parse(dataset.schedulePreview);
    if (!schedule) return shown.append("It has no schedule.");
    const { times, timezone, note } = await call("POST", `${page.api}/preview/schedule`, { schedule, count: 5 });
    shown.append(table([`Next times, in ${timezone}`], times.map((time) => [localTime(time, timezone)])), note ?? "");
  }),
);

on("click", "[data-format]", ({ form }) =>
  attempt(form, async () => {
    const { type, code = "", source } = bodyOf(form);
    const formatted = await call("POST", `${page.api}/format`, { type, code, source });
    form.elements.code.select();
    insert(formatted.code);
  }),
);

on("click", "[data-insert]", ({ dataset }) => insert(dataset.insert));

on("click", "[data-debug]", ({ form, dataset }) =>
  attempt(form, async () => {
    const { value, selectionStart, selectionEnd } = form.elements.code;
    const code = value.slice(selectionStart, selectionEnd) || value || null;
    const run = await call("POST", dataset.debug, { code });
    const [instance] = (await call("GET", `${page.api}/instances?run=${run.id}`)).items;
    const log = Object.assign(element("pre", "log"), { tabIndex: 0 });
    const link = Object.assign(element("a", "badge is-running", "running"), { href: `${page.home}/instances/${instance.id}` });
    const card = element("section", "card", element("h2", "", "Debug log", link), log);
    document.getElementById("debugging").replaceChildren(card);
    card.scrollIntoView({ block: "nearest" });
    const url = `${page.api}/instances/${instance.id}`;
    follow(log, `${url}/log`).then(async () => {
      const { state } = await call("GET", url);
      Object.assign(link, { className: `badge is-${state}`, textContent: state });
    });
  }),
);
