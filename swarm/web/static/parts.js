// Putting the server's parts on the page. A part that has not changed is left alone, with its focus and its scroll.

const known = new Map(); // by name: { html, shell, node }
const isPlaceholder = (node) => node.matches("template[data-part]");
const FOCUSABLE = "a, button, input, select, textarea, summary, [tabindex]";

export function forgetParts() {
  known.clear();
}

// The parts come after those that they hold.
export function applyParts(parts) {
  const focused = document.activeElement;
  for (const [name, html] of parts) {
    if (known.get(name)?.html !== html) build(name, html);
  }
  for (const name of ["heading", "tabs", "main"]) arrange(document.getElementById(name), [known.get(name).node]);
  for (const [name, { node }] of known) {
    if (!node.isConnected) known.delete(name);
  }
  if (focused.isConnected && document.activeElement === document.body) focused.focus({ preventScroll: true });
}

function build(name, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const node = document.adoptNode(template.content.firstElementChild);
  const held = (placeholder) => known.get(placeholder.dataset.part).node;
  const shell = [...node.children].every(isPlaceholder) && !node.textContent.trim() ? node.cloneNode().outerHTML : null;
  const old = known.get(name);
  if (shell && shell === old?.shell) {
    arrange(old.node, [...node.children].map(held));
    old.html = html;
    return;
  }
  for (const placeholder of node.querySelectorAll("template[data-part]")) placeholder.replaceWith(held(placeholder));
  if (old) replace(old.node, node);
  known.set(name, { html, shell, node });
}

function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// What the person has typed, opened or focused in the old node carries over.
function replace(old, node) {
  const pairs = (selector) => [...old.querySelectorAll(selector)].map((one, at) => [one, node.querySelectorAll(selector)[at]]);
  const focused = old === document.activeElement ? [old, node] : pairs(FOCUSABLE).find(([one]) => one === document.activeElement);
  for (const [before, after] of pairs("[name]")) {
    if (before.dataset.edited && after?.name === before.name) Object.assign(after, { value: before.value }).dataset.edited = "yes";
  }
  for (const [before, after] of pairs("details")) if (after) after.open = before.open;
  const isRequest = old.matches(".request");
  if (isRequest) node.style.minHeight = `${old.getBoundingClientRect().height}px`;
  old.replaceWith(node);
  if (focused) (isRequest ? node : focused[1])?.focus({ preventScroll: true });
}

addEventListener("input", (event) => (event.target.dataset.edited = "yes"));
