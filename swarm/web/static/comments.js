// A comment on a line or a file of the review, which goes to its author.

import { tell } from "./actions.js";
import { post } from "./link.js";

const dialog = document.getElementById("comment");
const form = dialog.firstElementChild;
let file, line, id;

function choose(chosen) {
  line = chosen;
  id = crypto.randomUUID();
  form.querySelector("pre").textContent = line?.querySelector("code").textContent ?? "";
}

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-comment]")) return;
  if (file?.dataset.path !== target.closest(".file").dataset.path) form.elements.text.value = "";
  file = target.closest(".file");
  choose(target.closest(".line"));
  form.elements.number.value = line?.dataset.number ?? "";
  form.querySelector("h2").textContent = `To ${file.dataset.agent}, about ${file.dataset.path}`;
  form.querySelector("[role=alert]").textContent = "";
  dialog.showModal();
});

form.elements.number.oninput = ({ target }) => choose(file.querySelector(`.line[data-number="${Number(target.value)}"]:not(.removed)`));
form.elements.text.oninput = () => (id = crypto.randomUUID());
form.elements.cancel.onclick = () => dialog.close();
form.onsubmit = async () => {
  const quoted = form.querySelector("pre").textContent;
  const number = form.elements.number.value;
  const place = line?.dataset ?? (number ? { sign: " ", number } : {});
  const reply = await post(file.dataset.route, { id, text: form.elements.text.value, path: file.dataset.path, quoted, ...place });
  form.querySelector("[role=alert]").textContent = reply.error ? `Not sent. ${reply.error}` : "";
  if (reply.error) return;
  form.elements.text.value = "";
  dialog.close();
  tell(reply.result);
};
