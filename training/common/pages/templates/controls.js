/** A string child is always text, never markup. */
function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const button = (text, onclick, properties) => html("button", { type: "button", onclick, ...properties }, text);

/** A map that outlives a reload. */
const recall = (name) => new Map(Object.entries(JSON.parse(localStorage.getItem(name) || "{}")));
const remember = (name, map) => localStorage.setItem(name, JSON.stringify(Object.fromEntries(map)));

function saveDecisions(decisions) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(decisions, null, 1)], { type: "application/json" }));
  html("a", { href, download: "decisions.json" }).click();
}

/** Keys that are typed into a field, or pressed with a modifier, are left alone. Only arrows repeat when held. */
function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea")) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
}
