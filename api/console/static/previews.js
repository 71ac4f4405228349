// Answers that are shown in their form: dry runs, and what a data source says.
import { element, page } from "./page.js";

export const localTime = (time, timeZone = page.timezone) =>
  new Date(time).toLocaleString("sv", { timeZone, dateStyle: "short", timeStyle: "short" });

export function table(headings, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell ?? "")));
  const body = element("tbody", "", ...rows.map((cells) => row("td", cells)));
  return element("div", "scrolls", element("table", "", element("thead", "", row("th", headings)), body));
}

export function backfill({ preview, backfill: { total }, notes }) {
  const cut = preview.length < total ? ` These are the first ${preview.length}.` : "";
  const params = (values) => Object.entries(values).map((pair) => pair.join("=")).join(", ");
  return [
    element("strong", "", [`It would make ${total} instances.${cut}`, ...notes].join(" ")),
    table(
      ["Task", "Scheduled for", "Version", "Parameters"],
      preview.map((each) => [each.task, localTime(each.scheduled_at), each.version, params(each.params)]),
    ),
  ];
}

export const outcomes = ({ items }) => [
  table(["Task", "Would be", ""], items.map((each) => [each.task, each.outcome, each.error])),
];

export const plan = ({ plan, notes = [] }) => [
  ...notes.map((note) => element("strong", "", note)),
  table(["Kind", "Name", "Would be"], plan.map((each) => [each.kind, each.name, each.events.join(", ")])),
];

export function catalogue({ schemas, schema, tables }, form) {
  const describing = (name) => {
    const button = Object.assign(element("button", "small", name), { type: "button" });
    button.addEventListener("click", () => {
      const describe = form.nextElementSibling;
      for (const field of ["name", "schema"]) describe.elements[field].value = form.elements[field].value;
      describe.elements.table.value = name;
      describe.querySelector("[data-show]").click();
    });
    return button;
  };
  return [
    element("span", "muted", `Schemas: ${schemas.join(", ")}`),
    table([`Tables in ${schema ?? "the source"}`, "Kind"], tables.map((each) => [describing(each.name), each.kind])),
  ];
}

export function columns({ name, columns, select, ddl }) {
  const traits = (each) => [each.primary_key && "primary key", !each.nullable && "not null", each.comment].filter(Boolean);
  const insert = Object.assign(element("button", "small", "Insert the SELECT"), { type: "button" });
  insert.dataset.insert = select;
  return [
    table([`Columns of ${name}`, "Type", ""], columns.map((each) => [each.name, each.type, traits(each).join(", ")])),
    ...[select, ddl].map((text) => element("pre", "code scrolls pad", text)),
    document.querySelector(".editor") ? element("div", "row", insert) : "",
  ];
}

export const functions = ({ functions }) => [
  table(["Function", "Signature", "Description"], functions.map((each) => [each.name, each.signature, each.description])),
];
