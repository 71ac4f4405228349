// The audit pages: the time control, and verifying the ledger.
import { refresh } from "./live.js";
import { textOf } from "./logs.js";
import { element, on } from "./page.js";

// While the slider moves, one request is out at a time, for wherever it is by then.
let isLoading = false;
on("input", "[data-moment]", async (slider) => {
  if (isLoading) return;
  isLoading = true;
  try {
    for (let shown; shown !== slider.value; ) {
      const address = new URL(location);
      address.searchParams.set("as_of", JSON.parse(slider.dataset.moment)[(shown = slider.value)]);
      history.replaceState(null, "", address);
      await refresh();
    }
  } finally {
    isLoading = false;
  }
});

function inWords(report) {
  if (report.stage) return ["running", `Checking ${report.stage}: ${report.done} of ${report.total}.`];
  if (!report.verified) return ["failed", `Not verified. ${report.problem}`];
  const { events, contents, read_models: models } = report;
  return ["succeeded", `Verified: ${events} events, ${contents} logs and files, and ${models} read models.`];
}

on("click", "[data-verify]", async (button) => {
  const show = (state, text) =>
    document.getElementById("verdict").replaceChildren(element("p", `notice is-${state}`, text));
  let [text, last] = ["", {}];
  button.disabled = true;
  show("running", "Checking.");
  try {
    for await (const more of textOf(button.dataset.verify)) {
      const lines = (text + more).split("\n");
      text = lines.pop();
      if (lines.length) show(...inWords((last = JSON.parse(lines.pop()))));
    }
    if (!("verified" in last)) throw new Error("It ended early.");
  } catch ({ message }) {
    show("failed", `The check did not finish. ${message}`);
  }
  button.disabled = false;
});
