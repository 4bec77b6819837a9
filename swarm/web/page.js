const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const compose = byId("compose");
const COLORS = ["cyan", "green", "yellow", "magenta", "blue", "red"];
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;
const KEPT_MESSAGES = 500;
const SHOWN_CHARACTERS = 2000;
const SETTLING = 600; // milliseconds for which a card that has appeared or moved takes no click
const LINGERING = 4000; // for which an answered card stays, and longer while the pointer could be aiming at another

// Text only ever becomes text nodes, with control and bidirectional characters spelt out.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  const spell = (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0");
  element.append(...children.map((child) => (typeof child === "string" ? child.replace(HIDDEN, spell) : child)));
  return element;
}

const named = (name, color) => make("b", COLORS.includes(color) ? color : "", name);
const money = (usd) => (usd === null ? "price unknown" : "$" + usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2));
const row = (...cells) => make("tr", "", ...cells.map(([className, content]) => make("td", className, content)));

async function post(path, body) {
  const options = { method: "POST", headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) };
  const reply = await fetch(path, options).then((response) => response.json()).catch(() => ({ error: "The server is gone." }));
  byId("outcome").replaceChildren(make("span", reply.error ? "red" : "", reply.error ?? reply.result));
  return !reply.error;
}

function requestCard(request) {
  const isDiff = request.type === "permission_request" && request.text.includes("\n@@ ");
  const lines = request.text.split("\n").map((line) => make("span", (isDiff && { "+": "green", "-": "red" }[line[0]]) || "", line + "\n"));
  const reason = Object.assign(make("input", ""), { placeholder: "Reason, if you deny", ariaLabel: "Reason" });
  const button = (label, answer) => {
    const onclick = async (event) => {
      if (event.detail > 1) return;
      controls.inert = true;
      const isTaken = await post(`/requests/${request.id}`, { ...answer, reason: reason.value || null });
      if (isTaken) showAnswered(controls, answer.approve ? "Approved." : "Denied.");
      controls.inert = false;
    };
    return Object.assign(make("button", "", label), { onclick });
  };
  const always = request.rules.length ? [button(`Always: ${request.rules.join(", ")}`, { approve: true, always: true })] : [];
  const labels = { accept_edits: "Accept all edits", sandbox: "Turn the sandbox on" };
  const offers = request.offers.map((offer) => button(labels[offer], { approve: true, offer }));
  const controls = make("div", "row", button("Approve", { approve: true }), ...always, ...offers, reason, button("Deny", { approve: false }));
  const what = request.type === "permission_request" ? " asks" : ` has a plan for ${request.to}`;
  const text = make("pre", "");
  for (const line of lines) text.append(line);
  return Object.assign(make("div", "request", named(request.from), what, text, controls), { id: request.id });
}

// A card keeps its place and its height, so that the next one never slides under the pointer.
function showAnswered(controls, outcome) {
  controls.style.height = `${controls.getBoundingClientRect().height}px`;
  controls.replaceChildren(make("span", "dim", outcome));
  controls.parentElement.classList.add("answered");
}

function settle(card) {
  const buttons = card.querySelectorAll("button");
  for (const button of buttons) button.disabled = true;
  clearTimeout(card.settling);
  card.settling = setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLING);
}

function clearAnswered() {
  const cards = [...byId("requests").children];
  const mayMove = !cards.some((card) => card.id) || !byId("asking").matches(":hover, :focus-within");
  const stale = cards.filter((card) => !card.id && mayMove && performance.now() - card.closed > LINGERING);
  for (const card of stale) card.remove();
  if (stale.length) [...byId("requests").children].forEach(settle);
  byId("asking").hidden = !byId("requests").children.length;
}
setInterval(clearAnswered, 500);

function showStatus(status) {
  document.title = (status.requests.length ? `(${status.requests.length}) ` : "") + `${status.team} · swarm`;
  byId("team").textContent = status.team;
  byId("facts").textContent = `${status.closed ? "shut down · " : ""}${status.disk_full ? "paused: the disk is full · " : ""}mode ${status.mode}${status.sandbox ? ", sandboxed" : ""} · ${money(status.cost_usd)} of ${money(status.budget_usd)}`;
  byId("members").replaceChildren(...status.members.map((m) => row(
    ["", named(m.name, m.color)],
    m.model ? [m.state, m.state] : ["dim", m.role],
    ["wide", [m.item && `#${m.item}`, m.activity || m.error].filter(Boolean).join(" ")],
    ["dim", m.unread ? `${m.unread} unread` : ""],
    ["dim", m.model ? money(m.cost_usd) : ""],
  )));
  // Cards and choices that stay are left in place, so that nothing being typed is lost.
  const open = new Set(status.requests.map((request) => request.id));
  for (const card of byId("requests").children) {
    if (!card.id || open.has(card.id)) continue;
    if (!card.classList.contains("answered")) showAnswered(card.lastChild, "No longer open.");
    card.removeAttribute("id");
    card.closed = performance.now();
  }
  for (const request of status.requests) if (!byId(request.id)) settle(byId("requests").appendChild(requestCard(request)));
  byId("asking").hidden = !byId("requests").children.length;
  const known = new Set([...compose.to.options].map((option) => option.value));
  const names = [...status.members.map((m) => m.name).filter((name) => name !== "user"), "all"];
  compose.to.append(...names.filter((name) => !known.has(name)).map((name) => new Option(name, name)));
}

function showBoard(items) {
  const rows = items.map((item) => row(
    ["dim", `#${item.id}`],
    ["wide", item.subject],
    ["", item.owner ?? ""],
    item.blocked_by.length ? ["dim", `after ${item.blocked_by.join(", ")}`] : [item.status, item.status.replace("_", " ")],
  ));
  byId("board").replaceChildren(...(rows.length ? rows : [row(["dim", "No items."])]));
}

function showMail(message) {
  const timeline = byId("timeline");
  const following = timeline.scrollHeight - timeline.scrollTop - timeline.clientHeight < 40;
  const when = Date.parse(message.timestamp) ? new Date(message.timestamp).toLocaleTimeString() : "";
  const about = [when, message.type === "message" ? "" : message.type.replaceAll("_", " "), message.summary];
  const text = make("p", "", message.text.slice(0, SHOWN_CHARACTERS));
  if (message.text.length > SHOWN_CHARACTERS) {
    const onclick = () => text.replaceWith(make("p", "", message.text));
    text.append(" ", Object.assign(make("button", "", "Show all"), { onclick }));
  }
  const heading = [named(message.from, message.color), ` → ${message.to} `, make("span", "dim", about.filter(Boolean).join(" · "))];
  timeline.append(make("li", "", ...heading, text));
  if (timeline.children.length > KEPT_MESSAGES) timeline.firstChild.remove();
  if (following) timeline.scrollTop = timeline.scrollHeight;
}

// A draft keeps its id until it is edited or sent, so a second click, or a retry, delivers nothing twice.
let draftId = crypto.randomUUID();
compose.oninput = () => (draftId = crypto.randomUUID());
compose.onsubmit = async (event) => {
  event.preventDefault();
  const id = draftId;
  if ((await post("/send", { to: compose.to.value, text: compose.text.value, id })) && id === draftId) {
    compose.text.value = "";
    draftId = crypto.randomUUID();
  }
};
compose.text.onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    compose.requestSubmit();
  }
};

const source = new EventSource(`/events?token=${encodeURIComponent(token)}`);
source.onopen = () => (byId("link").textContent = "live");
source.onerror = () => (byId("link").textContent = "disconnected");
for (const [kind, show] of Object.entries({ status: showStatus, board: showBoard, mail: showMail })) {
  source.addEventListener(kind, (event) => show(JSON.parse(event.data)));
}
