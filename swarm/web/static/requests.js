// Requests: no answer to one that has just appeared or moved, the keys, the tab's title and notifications.

const SETTLING = 700; // milliseconds
const ALONE = 300; // a key that another follows so soon is part of a word
const PAUSE = 3000; // a field can vanish under someone who is typing, and their letters must not become keys
const notify = document.getElementById("notify");
const openCards = () => [...document.querySelectorAll(".request:not(.answered)")];
let announced = null;
let pendingKey;
let typingUntil = 0;
addEventListener("pointerdown", () => (typingUntil = 0));

export function guardCards() {
  for (const card of openCards()) {
    const box = card.querySelector(".code, .plan");
    card.querySelector(".overflow").hidden = !box || box.scrollHeight <= box.clientHeight + 1;
    const place = Math.round(card.getBoundingClientRect().top + scrollY);
    if (place === card.place) continue;
    card.place = place;
    const buttons = card.querySelectorAll("button");
    for (const button of buttons) button.disabled = true;
    clearTimeout(card.settling);
    card.settling = setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLING);
  }
}

export function announce(waiting, title) {
  document.title = `${waiting.length ? `(${waiting.length}) ` : ""}${title} · swarm`;
  const isAllowed = window.Notification?.permission === "granted";
  for (const { key, team, text } of waiting) {
    if (!isAllowed || !announced || announced.has(key) || document.hasFocus()) continue;
    try {
      new Notification(`swarm ${team}`, { body: text, tag: key }).onclick = () => {
        location.hash = `#/team/${encodeURIComponent(team)}`;
        focus();
      };
    } catch {} // a phone's browser may have none outside an installed app; the title still tells
  }
  announced = new Set(waiting.map(({ key }) => key));
}

notify.hidden = window.Notification?.permission !== "default";
notify.onclick = async () => (notify.hidden = (await Notification.requestPermission()) !== "default");

addEventListener("click", (event) => event.detail > 1 && event.target.matches(".request button") && event.preventDefault());

addEventListener("keydown", (event) => {
  const isInField = event.target.matches("input, textarea, select") || event.target.closest("dialog");
  const isTyping = pendingKey || isInField || event.repeat || performance.now() < typingUntil || !"jkyn".includes(event.key);
  pendingKey = clearTimeout(pendingKey);
  if (isTyping && event.key.length === 1) typingUntil = performance.now() + PAUSE;
  if (event.key === "Enter") typingUntil = 0;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const card = event.target.closest(".request");
  if (event.key === "j" || event.key === "k") {
    const all = [...document.querySelectorAll(".request")];
    const ahead = event.key === "j" ? all.slice(all.indexOf(card) + 1) : all.slice(0, card ? all.indexOf(card) : undefined).reverse();
    ahead.find((other) => !other.matches(".answered"))?.focus();
  } else if (event.key === "n" && card) {
    event.preventDefault();
    card.querySelector("[data-key=n]")?.focus();
  } else if (event.key === "y" && card?.querySelector("[data-key=y]:enabled")) {
    pendingKey = setTimeout(() => {
      pendingKey = undefined;
      card.querySelector("[data-key=y]").click();
    }, ALONE);
  }
});
