// The panel: a page for each picture of a batch. nodes/panel.py says what a page holds.

import { html } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { markedPicture, thumbnail } from "./picture.js";

const mark = (page) => ({ passed: "✓", failed: "✕", unjudged: "•" })[page.outcome];

export class Panel {
  element = html("div", { class: "disco-panel" });
  #shown;

  constructor() {
    // A restart of ComfyUI deletes the pictures. A run makes them again, and may send the very same messages.
    this.element.addEventListener("error", () => (this.#shown = undefined), { capture: true });
    this.show();
  }

  /**
   * `status` says what the node is doing, until its result comes.
   * `messages` has one entry for each time that the node ran in a job, as it does once per item of a list.
   */
  show({ status, messages = [] } = {}) {
    const key = status ?? messages.join();
    if (key === this.#shown) return; // a cached run leaves the page that is open
    this.#shown = key;
    const { pages, pictures } = joined(messages.map((message) => JSON.parse(message)));
    const note = status
      ? html("p", { class: "disco-empty", role: "status" }, status)
      : html("p", { class: "disco-empty" }, "Run the workflow to see who looks like whom.");
    this.element.replaceChildren(pages.length ? book(pages, pictures) : note);
  }
}

function joined(batches) {
  const all = { pages: [], pictures: 0 };
  for (const { pages, pictures } of batches) {
    all.pages.push(...pages.map((page) => ({ ...page, number: all.pictures + page.index + 1 })));
    all.pictures += pictures;
  }
  return all;
}

function book(pages, pictures) {
  const badge = html("strong", { class: "disco-badge" });
  const place = html("span", { class: "disco-place" });
  const sheet = html("div", { class: "disco-sheet" });
  const open = (page) => {
    badge.textContent = `${mark(page)} ${page.badge}`;
    badge.dataset.outcome = page.outcome;
    place.textContent = `Picture ${page.number} of ${pictures}`;
    if (pages.length < pictures) place.append(` (${pages.length} kept)`);
    sheet.replaceChildren(...contents(page));
  };
  const first = pages.find((page) => page.opens) ?? pages[0];
  open(first);
  const controls = pages.length > 1 ? [place, pager(pages, pages.indexOf(first), open)] : [];
  return html("div", { class: "disco-book" }, html("header", {}, badge, ...controls), sheet);
}

/** A chip for each page, which also tells how the whole batch did, between two arrows. */
function pager(pages, current, open) {
  const button = (label, text, target, more) =>
    html("button", { type: "button", "aria-label": label, click: () => turnTo(target()), ...more }, text);
  const chips = pages.map((page, at) =>
    button(`Picture ${page.number}: ${page.badge}`, `${page.number} ${mark(page)}`, () => at, {
      "aria-current": at === current,
      tabindex: -1, // the arrows reach every page, in two stops of the Tab key
    }),
  );
  const strip = html("div", { class: "disco-chips" }, ...chips);
  new ResizeObserver(centre).observe(strip);

  function centre() {
    strip.scrollLeft = chips[current].offsetLeft - (strip.clientWidth - chips[current].offsetWidth) / 2;
  }

  function turnTo(at) {
    current = (at + pages.length) % pages.length;
    chips.forEach((chip, index) => chip.setAttribute("aria-current", index === current));
    centre();
    open(pages[current]);
  }

  const previous = button("Previous picture", "‹", () => current - 1);
  const next = button("Next picture", "›", () => current + 1);
  return html("nav", { "aria-label": "Pictures" }, previous, strip, next);
}

function contents(page) {
  const verdict = html("p", { class: "disco-verdict", tabindex: 0, "data-capture-wheel": true }, page.verdict);
  const picture = markedPicture(page);
  if (page.before) {
    const side = (title, { element }) => html("figure", {}, element, html("figcaption", {}, title));
    const sides = [side(page.titles[0], markedPicture(page.before)), side(page.titles[1], picture)];
    return [verdict, html("div", { class: "disco-change", "data-wide": page.width > 2 * page.height }, ...sides)];
  }
  const body = html("div", { class: "disco-body" }, picture.element);
  if (page.compared.length === 1) body.append(html("div", { class: "disco-lone" }, thumbnail(page, 0)));
  if (page.compared.length < 2) return [verdict, body];

  const caption = html("footer", { "aria-live": "polite" }, legend(page));
  body.append(
    heatMap(page, (pair) => {
      picture.highlight(pair?.faces);
      caption.replaceChildren(pair?.words ?? legend(page));
    }),
  );
  return [verdict, body, caption];
}

function legend({ boxes, compared, threshold }) {
  const crowd = compared.length < boxes.length ? `The ${compared.length} most alike of ${boxes.length} faces. ` : "";
  return `${crowd}Framed cells are look-alikes: ${threshold.toFixed(2)} or more.`;
}
