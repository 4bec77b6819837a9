// The server draws the page, and sends the parts that change. This puts them in place.

import "./comments.js";
import { showComposers } from "./compose.js";
import { follow } from "./link.js";
import { applyParts, forgetParts } from "./parts.js";
import { announce, guardCards } from "./requests.js";

const main = document.getElementById("main");
const link = document.getElementById("link");
const MOMENT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
let shownAddress;

function age(moment) {
  const minutes = Math.floor((Date.now() - moment) / 60_000);
  if (minutes < 1) return "just now";
  return minutes < 60 ? `for ${minutes} min` : `for ${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function showTimes() {
  for (const time of document.querySelectorAll("time:empty, time[data-form=age]")) {
    const moment = new Date(time.dateTime);
    if (isNaN(moment)) continue;
    time.textContent = time.dataset.form === "age" ? age(moment) : MOMENT.format(moment);
    time.title = moment.toLocaleString();
  }
}

function showTopOfRequest() {
  const top = main.querySelector(".request:not(.answered)")?.getBoundingClientRect().top;
  const covered = main.querySelector("header").getBoundingClientRect().bottom;
  if (top < covered) scrollBy(0, top - covered - 8);
}

function onUpdate({ address, parts, waiting }) {
  const isNewPage = address !== shownAddress;
  const wasAtEnd = document.documentElement.scrollHeight - scrollY - innerHeight < 80;
  if (isNewPage) forgetParts();
  applyParts(parts);
  showTimes();
  showComposers();
  if (isNewPage && shownAddress) main.focus({ preventScroll: true });
  const follows = main.querySelector("[data-follow]") && (isNewPage ? !address.includes("?") : wasAtEnd);
  if (follows || isNewPage) scrollTo(0, follows ? document.documentElement.scrollHeight : 0);
  if (follows) showTopOfRequest();
  guardCards();
  announce(waiting, document.querySelector("[data-title]").dataset.title);
  shownAddress = address;
}

function onState(state) {
  if (link.textContent === state) return;
  link.textContent = state;
  link.className = `state ${state === "live" ? "working" : "crashed"}`;
  if (state === "signed out") {
    shownAddress = undefined;
    const advice = "This browser has no valid token. Open the address that `swarm web` printed.";
    main.replaceChildren(Object.assign(document.createElement("p"), { className: "notice", textContent: advice }));
  }
}

setInterval(showTimes, 20_000);
follow({ onUpdate, onState });
