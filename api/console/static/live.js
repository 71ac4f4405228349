// Keeping a page current: wait for the project's next event, fetch the page, patch what differs.
// An element with data-keep is left as it is, unless its data-key changed.
import { call, page, pause } from "./page.js";

const LEAST_GAP = 700;
const SET_BY_SCRIPTS = ["open", "style", "hidden"];

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (SET_BY_SCRIPTS.includes(name)) continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  olds.forEach((child, n) => (n < news.length ? patch(child, news[n]) : child.remove()));
  old.append(...news.slice(olds.length));
}

// Nothing may move under a dialog, a selection or a drag.
const isInUse = () => document.querySelector("dialog[open], .menu[open], .selection:not([hidden]), .drawn, .band");

export async function refresh(address = location.href, mayWait = false) {
  const response = await fetch(address);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok || !fresh.querySelector("main") || (mayWait && isInUse())) return false;
  page.position = fresh.body.dataset.position;
  patch(document.querySelector("main"), fresh.querySelector("main"));
  document.dispatchEvent(new Event("refreshed"));
  return true;
}

async function follow() {
  const query = new URLSearchParams({ project: page.project, after: page.position, wait: 20, limit: 1 });
  const { items } = await call("GET", `/console/api/events?${query}`);
  if (!items.length || isInUse()) return;
  const started = performance.now();
  if (!(await refresh(location.href, true))) await pause(2000);
  await pause(3 * (performance.now() - started)); // a heavy page takes no more than its share
}

// A hidden tab waits, since a browser has only a few connections for all its tabs.
async function keepFollowing() {
  for (;;) {
    await pause(LEAST_GAP);
    try {
      if (!document.hidden) await follow();
    } catch ({ problem }) {
      if (problem?.status < 500) return;
      await pause(5000);
    }
  }
}

if (document.querySelector("main[data-live]")) keepFollowing();
