// The code editor, and what goes with it: the schedule's preview, formatting and debugging.
import { attempt } from "./commands.js";
import { bodyOf } from "./fields.js";
import { follow } from "./logs.js";
import { each, element, on, page } from "./page.js";
import { localTime, table } from "./previews.js";
import { call, command } from "./requests.js";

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

on("click", "[data-schedule-preview]", ({ form, dataset, nextElementSibling: shown }) =>
  attempt(form, async () => {
    shown.replaceChildren();
    const schedule = bodyOf(form).schedule ?? JSON.parse(dataset.schedulePreview);
    if (!schedule) return shown.append("It has no schedule.");
    const { times, timezone, note } = await call("POST", `${page.api}/preview/schedule`, { body: { schedule, count: 5 } });
    shown.append(table([`Next times, in ${timezone}`], times.map((time) => [localTime(time, timezone)])), note ?? "");
  }),
);

on("click", "[data-format]", ({ form }) =>
  attempt(form, async () => {
    const { type, code = "", source } = bodyOf(form);
    const formatted = await call("POST", `${page.api}/format`, { body: { type, code, source } });
    if (form.elements.code.value !== code) throw new Error("You typed meanwhile, so it was not formatted. Press Format again.");
    form.elements.code.select();
    insert(formatted.code);
  }),
);

on("click", "[data-insert]", ({ dataset }) => insert(dataset.insert));

on("click", "[data-debug]", ({ form, dataset }) =>
  attempt(form, async () => {
    const { value, selectionStart, selectionEnd } = form.elements.code;
    const code = value.slice(selectionStart, selectionEnd) || value || null;
    const run = await command("POST", dataset.debug, { body: { code } });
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
