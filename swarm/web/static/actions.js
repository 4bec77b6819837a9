// Forms that post or search, and the line that says what came of it.

import { post } from "./link.js";

const outcome = document.getElementById("outcome");
const LONGEST_ACTION = 3_600_000; // a merge waits for its check
let fading;

export function tell(text, isError = false) {
  outcome.hidden = false;
  outcome.className = isError ? "failed" : "";
  outcome.firstElementChild.textContent = text;
  clearTimeout(fading);
  if (!isError && text.length < 100) fading = setTimeout(() => (outcome.hidden = true), 5000);
}
outcome.lastElementChild.onclick = () => (outcome.hidden = true);

async function submit(form, submitter) {
  const { post: path, confirm: question } = form.dataset;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const body = Object.fromEntries(new FormData(form, submitter));
  if (!body.reason) delete body.reason;
  const emptied = form.elements[form.dataset.empties]; // at once, so that the next can be typed
  if (emptied) emptied.value = "";
  else form.ariaBusy = "true";
  const reply = await post(path, body, question ? LONGEST_ACTION : undefined);
  form.ariaBusy = null;
  if (reply.error && emptied?.value === "") emptied.value = body[emptied.name];
  if (reply.unanswered) return tell("Not sent, or the reply was lost. The page will show which.", true);
  tell(reply.error ?? reply.result, Boolean(reply.error));
  if (!reply.error && !emptied) for (const field of form.elements) delete field.dataset.edited;
}

addEventListener("submit", (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.dataset.post) submit(form, event.submitter);
  if (form.dataset.go) location.hash = `${form.dataset.go}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
});
