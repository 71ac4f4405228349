// Looking at a graph: pan, zoom, locate.
import { each, on } from "./page.js";

const MARGIN = 36;
const views = new WeakMap();

function look(canvas, x, y, scale) {
  views.set(canvas, { x, y, scale });
  canvas.querySelector(".world").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

function centre(canvas, x, y, scale) {
  look(canvas, canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale, scale);
}

function fit(canvas) {
  const { width, height } = canvas.dataset;
  const room = [(canvas.clientWidth - 2 * MARGIN) / width, (canvas.clientHeight - 2 * MARGIN) / height];
  centre(canvas, width / 2, height / 2, Math.min(1.1, ...room));
}

function zoom(canvas, factor, atX = canvas.clientWidth / 2, atY = canvas.clientHeight / 2) {
  const { x, y, scale } = views.get(canvas);
  const by = Math.min(3, Math.max(0.005, scale * factor)) / scale;
  look(canvas, atX - (atX - x) * by, atY - (atY - y) * by, scale * by);
}

function bringIntoView(node) {
  const { e: x, f: y } = node.transform.baseVal[0].matrix;
  const { width, height } = node.getBBox();
  centre(node.closest(".canvas"), x + width / 2, y + height / 2, 1);
}

/** Follow the pointer until it is let go. */
export function drag(move, end) {
  const dragging = new AbortController();
  const { signal } = dragging;
  addEventListener("pointermove", move, { signal });
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => (dragging.abort(), end?.(event)), { signal });
  }
}

each("[data-canvas]", (canvas) => {
  fit(canvas);
  // A plain wheel scrolls the page, unless the canvas is all there is to it.
  const zoomByWheel = (event) => {
    if (!(event.ctrlKey || event.metaKey || canvas.matches(".tall"))) return;
    event.preventDefault();
    const { left, top } = canvas.getBoundingClientRect();
    zoom(canvas, Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
  };
  canvas.addEventListener("wheel", zoomByWheel, { passive: false });
  new MutationObserver(() => fit(canvas)).observe(canvas, { attributeFilter: ["data-width", "data-height"] });
});

on("click", "[data-zoom]", (button) => {
  const canvas = button.closest(".canvas");
  if (button.dataset.zoom === "fit") fit(canvas);
  else zoom(canvas, Number(button.dataset.zoom));
});

on("pointerdown", ".canvas > svg", (svg, start) => {
  if (start.button || start.shiftKey || start.target.closest(".node")) return;
  const { x, y, scale } = views.get(svg.parentNode);
  drag((to) => look(svg.parentNode, x + to.clientX - start.clientX, y + to.clientY - start.clientY, scale));
});

on("input", "[data-locate]", (input) => {
  const [canvas, text] = [input.closest(".canvas"), input.value.toLowerCase()];
  const nodes = [...canvas.querySelectorAll(".node")];
  const found = nodes.filter((node) => text && node.dataset.task.toLowerCase().includes(text));
  for (const node of nodes) node.classList.toggle("located", found.includes(node));
  if (found.length) bringIntoView(found.find((node) => node.dataset.task.toLowerCase().endsWith(text)) ?? found[0]);
  else if (!text) fit(canvas);
});

on("focusin", ".node", (node, { target }) => target.matches(":focus-visible") && bringIntoView(node));

on("pointerover", ".canvas > svg", (svg, { target }) => {
  const task = target.closest(".node")?.dataset.task;
  for (const arrow of svg.querySelectorAll("[data-from]")) {
    arrow.classList.toggle("lit", arrow.dataset.from === task || arrow.dataset.to === task);
  }
});
