// What every script uses. Text only ever enters the page as text nodes.

export const page = document.body.dataset;

export function on(type, selector, handle, options) {
  const delegate = (event) => {
    const found = event.target.closest?.(selector);
    if (found) handle(found, event);
  };
  document.addEventListener(type, delegate, options);
}

/** Set up each such element once, whether it is there now or comes with a live update. */
export function each(selector, setUp) {
  const seen = new WeakSet();
  const visit = () => {
    for (const found of document.querySelectorAll(selector)) {
      if (!seen.has(found)) setUp(found);
      seen.add(found);
    }
  };
  visit();
  document.addEventListener("refreshed", visit);
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function toast(text, state = "succeeded") {
  const notice = element("div", `notice is-${state}`, text);
  document.getElementById("toasts").append(notice);
  setTimeout(() => notice.remove(), 3000 + 60 * text.length);
}

export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/** The API's answer. A refusal is thrown, with its problem details. */
export async function call(method, url, body, etag) {
  const headers = { "X-CSRF-Token": page.csrf, "X-Method": method, ...(etag && { "If-Match": etag }) };
  const options = method === "GET" ? {} : { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.detail), { problem: answer });
  return answer;
}
