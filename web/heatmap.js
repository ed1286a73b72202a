// Every face against every other, as a grid that the mouse and the arrow keys can walk.

import { html } from "./dom.js";
import { thumbnail } from "./picture.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const MOST_WITH_LEADING_ZERO = 7; // faces; beyond that, a cell has room for ".87" only

/** `point` is told which pair is under the mouse or in focus, and `undefined` once none is. */
export function heatMap(page, point) {
  const { compared } = page;
  const pairs = new Map();
  const cells = compared.map((_, row) =>
    compared.map((_, column) => {
      if (row === column) return html("div", { role: "gridcell" });
      const pair = pairAt(page, row, column);
      const element = cell(pair, compared.length > MOST_WITH_LEADING_ZERO);
      pairs.set(element, pair);
      return element;
    }),
  );
  cells[0][1].tabIndex = 0;

  const heading = (role, face) => html("div", { role }, thumbnail(page, face));
  const row = (...children) => html("div", { role: "row" }, ...children);
  return html(
    "div",
    {
      class: "disco-heat",
      role: "grid",
      "aria-label": "Similarity of each pair of faces",
      style: `--side: ${compared.length + 1}`,
      pointerover: ({ target }) => point(pairs.get(target)),
      pointerleave: () => point(pairs.get(document.activeElement)),
      focusin: ({ target }) => point(pairs.get(target)),
      focusout: () => point(),
      keydown: (event) => walk(event, cells, pairs.get(event.target)),
    },
    row(html("div", { role: "columnheader" }), ...compared.map((face) => heading("columnheader", face))),
    ...compared.map((face, at) => row(heading("rowheader", face), ...cells[at])),
  );
}

function pairAt({ compared, similarities, relations, remarks, colours }, row, column) {
  const faces = [compared[row], compared[column]].sort((a, b) => a - b);
  const similarity = similarities[row][column];
  const alike = relations[row][column] === 1;
  const flaw = faces.map((face) => remarks[face]).find((remark) => ["damaged", "too small"].includes(remark));
  const figure = flaw === "damaged" ? "–" : similarity.toFixed(2);
  const relation = ["are different people", "look alike", "cannot be told apart"][relations[row][column]];
  const said = flaw ? `cannot be compared: one is ${flaw}` : `${relation} (similarity ${figure})`;
  const words = `Faces ${faces[0] + 1} and ${faces[1] + 1} ${said}.`;
  return { row, column, faces, similarity, alike, colour: colours[faces[0]], figure, words };
}

function cell({ similarity, alike, colour, figure, words }, tight) {
  const style = `--heat: ${Math.max(similarity, 0)}; --alike: ${colour}`;
  const attributes = { role: "gridcell", tabindex: -1, "aria-label": words, "data-alike": alike, style };
  return html("div", attributes, tight ? figure.replace(/^(-?)0/, "$1") : figure);
}

function walk(event, cells, from) {
  const step = STEPS[event.key];
  if (!step || !from) return;
  event.preventDefault();
  event.stopPropagation(); // ComfyUI would move the node

  const ahead = (steps) => [from.row + steps * step[0], from.column + steps * step[1]];
  const [row, column] = [ahead(1), ahead(2)].find(([row, column]) => row !== column);
  const target = cells[row]?.[column];
  if (!target) return;
  cells.flat().find((cell) => cell.tabIndex === 0).tabIndex = -1;
  target.tabIndex = 0;
  target.focus({ preventScroll: true });
}
