// Which rows or nodes are selected, and the bar of actions for them. A selection is of ids.
import { element, on, remembered } from "./page.js";

const all = (selector) => [...document.querySelectorAll(selector)];

export const picked = () => [...ids];
let ids = new Set(remembered("selection", picked));

/** What is no longer on the page is no longer selected. */
function show() {
  const bar = document.querySelector(".selection");
  const choices = bar ? all("[data-pick]") : [];
  const chosen = choices.filter(({ dataset }) => ids.has(dataset.pick));
  ids = new Set(chosen.map(({ dataset }) => dataset.pick));
  if (!bar) return;
  for (const choice of choices) {
    if (choice.matches(".node")) choice.classList.toggle("picked", ids.has(choice.dataset.pick));
    else choice.checked = ids.has(choice.dataset.pick);
  }
  for (const box of all("[data-pick-all]")) box.checked = chosen.length === choices.length;
  bar.hidden = !ids.size;
  bar.querySelector("[data-picked-count]").textContent = `${ids.size} selected`;
  for (const list of all("[data-picked]")) {
    list.replaceChildren(...chosen.map(({ dataset }) => element("li", "", dataset.label ?? dataset.task)));
  }
}

export function pick(choices, isPicked) {
  for (const choice of choices) ids[isPicked(choice) ? "add" : "delete"](choice.dataset.pick);
  show();
}

export function unpickAll() {
  ids.clear();
  show();
}

on("change", "[data-pick]", (box) => pick([box], () => box.checked));
on("change", "[data-pick-all]", ({ checked }) => pick(all("[data-pick]"), () => checked));
on("keydown", "body", (_, { key }) => key === "Escape" && !all("dialog[open]").length && unpickAll());
document.addEventListener("refreshed", show);
pick(all("[data-pick]:checked"), () => true); // ticked before this script came
