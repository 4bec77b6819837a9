// Writing mail. A draft outlasts a reload, and so does a message until the server has confirmed it.

import { post } from "./link.js";

const stored = (key) => JSON.parse(sessionStorage.getItem(key)); // each tab has its own, or two would send one draft
const sending = new Set();
const receipts = new Map(); // by draft, of its last message
let queue = Promise.resolve(); // messages go in the order in which they were written

function store(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {} // it is full, which must not stop a message from being sent
}

const outboxes = new Map();
function outbox(draft) {
  if (!outboxes.has(draft)) outboxes.set(draft, stored(`outbox ${draft}`) ?? []);
  return outboxes.get(draft);
}

function setOutbox(draft, messages) {
  outboxes.set(draft, messages);
  store(`outbox ${draft}`, messages);
  showComposers();
}

const saveDraft = (form) => store(`draft ${form.dataset.draft}`, { to: form.elements.to.value, text: form.elements.text.value });

function row(className, text, buttons = {}) {
  const item = Object.assign(document.createElement("li"), { className });
  item.append(Object.assign(document.createElement("span"), { textContent: text }));
  for (const [textContent, onclick] of Object.entries(buttons)) {
    item.append(Object.assign(document.createElement("button"), { type: "button", textContent, onclick }));
  }
  return item;
}

export function showComposers() {
  for (const form of document.querySelectorAll(".composer")) {
    const { draft } = form.dataset;
    if (!form.isRestored) {
      const { to, text } = stored(`draft ${draft}`) ?? {};
      if (text) form.elements.text.value = text;
      const list = form.querySelector("select");
      if (list && text && ![...list.options].some((option) => option.value === to)) list.add(new Option(to)); // it has left
      if (list && [...list.options].some((option) => option.value === to)) list.value = to;
      form.isRestored = true;
    }
    const state = JSON.stringify([outbox(draft), [...sending], receipts.get(draft)]);
    if (state === form.shownState) continue;
    form.shownState = state;
    const rows = outbox(draft).map((message) => {
      if (sending.has(message.id)) return row("", `Sending to ${message.to}…`);
      const why = message.error ?? "The server did not answer.";
      const discard = () => setOutbox(draft, outbox(draft).filter((other) => other !== message));
      return row("trouble", `Not sent to ${message.to}: “${message.text.slice(0, 60)}” ${why}`, { Retry: () => send(form, message), Discard: discard });
    });
    form.querySelector(".outbox").replaceChildren(...(rows.length || !receipts.has(draft) ? rows : [row("", receipts.get(draft))]));
  }
}

function send(form, message) {
  const { draft, send: path } = form.dataset;
  const { id, to, text } = message;
  const field = () => document.querySelector(`.composer[data-draft="${CSS.escape(draft)}"]`)?.elements.text;
  if (field()?.value === text && field().form.elements.to.value === to) field().value = "";
  saveDraft(field()?.form ?? form);
  sending.add(id);
  receipts.delete(draft);
  setOutbox(draft, [...outbox(draft).filter((other) => other !== message), message]);
  queue = queue.then(async () => {
    const reply = await post(path, { id, to, text });
    sending.delete(id);
    message.error = reply.error;
    if (reply.error && field()?.value === "" && field().form.elements.to.value === to) field().value = text;
    if (!reply.error) receipts.set(draft, reply.result);
    setOutbox(draft, outbox(draft).filter((other) => reply.error || other !== message));
  });
}

addEventListener("submit", ({ target: form }) => {
  if (!form.matches(".composer")) return;
  const [to, text] = [form.elements.to.value, form.elements.text.value];
  // The same words keep their id, so the server drops them if it was only its reply that was lost.
  const unconfirmed = outbox(form.dataset.draft).find((message) => message.to === to && message.text === text && !sending.has(message.id));
  if (text.trim()) send(form, unconfirmed ?? { id: crypto.randomUUID(), to, text });
});

addEventListener("input", ({ target }) => target.form?.matches(".composer") && saveDraft(target.form));

// A phone has no Shift-Enter, so there Enter breaks the line.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches(".composer textarea") || event.shiftKey || event.isComposing) return;
  if (matchMedia("(pointer: coarse), (max-width: 480px)").matches && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});
