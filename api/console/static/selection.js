// Which rows or nodes are selected, and the bar of actions for them.
import { on } from "./page.js";

const all = (selector) => [...document.querySelectorAll(selector)];

export const picked = () => all("[data-pick]:checked, .node.picked").map(({ dataset }) => dataset.pick ?? dataset.task);

export function showSelection() {
  const [bar, count] = [document.querySelector(".selection"), picked().length];
  if (!bar) return;
  bar.hidden = !count;
  bar.querySelector("[data-picked-count]").textContent = `${count} selected`;
}

export function unpickAll() {
  for (const box of all("[data-pick], [data-pick-all]")) box.checked = false;
  for (const node of all(".node.picked")) node.classList.remove("picked");
  showSelection();
}

on("change", "[data-pick]", showSelection);
on("change", "[data-pick-all]", ({ checked }) => {
  for (const box of all("[data-pick]")) box.checked = checked;
  showSelection();
});
on("keydown", "body", (_, { key }) => key === "Escape" && !all("dialog[open]").length && unpickAll());
addEventListener("pageshow", showSelection);
