// A page's picture with its faces marked, and thumbnails cut from it. Lengths are in the pixels that were measured.

import { api } from "../../scripts/api.js";
import { html, svg } from "./dom.js";

const THUMBNAIL_MARGIN = 0.1; // of a face's longer side, all round

export function thumbnail(page, face) {
  const [left, top, right, bottom] = page.boxes[face];
  const side = Math.max(right - left, bottom - top) * (1 + 2 * THUMBNAIL_MARGIN);
  const viewBox = [(left + right - side) / 2, (top + bottom - side) / 2, side, side].join(" ");
  return html("div", { class: "disco-thumbnail" }, svg("svg", { viewBox }, image(page)), html("b", {}, face + 1));
}

/** `highlight` dims all but the faces that it is given, or nothing if it is given none. */
export function markedPicture(page) {
  const size = tagSize(page);
  const marks = page.boxes.map((_, face) => faceMark(page, face, size));
  const behind = page.background.map((box) => svg("path", { class: "disco-background", d: outline(box) }));
  const shade = svg("path", { class: "disco-shade" });
  const photo = image(page);
  const frame = { viewBox: `0 0 ${page.width} ${page.height}`, role: "img", "aria-label": "The picture and its faces" };
  const element = html("div", { class: "disco-picture" }, svg("svg", frame, photo, shade, ...behind, ...marks));
  photo.addEventListener("error", () =>
    element.replaceChildren(html("p", { class: "disco-empty" }, "ComfyUI no longer has this picture. Run again.")),
  );

  function highlight(faces = []) {
    const outlines = [[0, 0, page.width, page.height], ...faces.map((face) => page.boxes[face])];
    shade.setAttribute("d", faces.length ? outlines.map(outline).join("") : "");
    marks.forEach((mark, face) => mark.classList.toggle("disco-lit", faces.includes(face)));
    element.classList.toggle("disco-dimmed", faces.length > 0);
  }
  return { element, highlight };
}

function image({ file, width, height }) {
  const href = api.apiURL(`/view?${new URLSearchParams({ filename: file, type: "temp" })}`);
  return svg("image", { href, width, height, preserveAspectRatio: "none" });
}

const outline = ([left, top, right, bottom]) => `M${left} ${top}H${right}V${bottom}H${left}Z`;

/** Sized by the faces, so that tags stay apart in a crowd, and by the picture, so that they stay legible. */
function tagSize({ boxes, width, height }) {
  const faceWidth = boxes.reduce((sum, [left, , right]) => sum + right - left, 0) / boxes.length;
  const side = Math.max(width, height);
  return Math.min(Math.max(faceWidth / 3.5, side / 44), side / 30, Math.max(faceWidth / 2, side / 80));
}

function faceMark(page, face, size) {
  const [left, top, right, bottom] = page.boxes[face];
  const remark = page.remarks[face] || (page.redrawn?.includes(face) ? "redrawn" : "");
  const state = { "data-alike": remark.startsWith("like"), "data-remark": remark };
  const box = { x: left, y: top, width: right - left, height: bottom - top, rx: size / 4 };
  const mark = svg("g", { class: "disco-face", "data-face": face + 1, ...state, "font-size": size });
  mark.append(svg("rect", { ...box, class: "disco-halo" }), svg("rect", { ...box, class: "disco-box" }));
  if (remark.startsWith("like")) mark.style.setProperty("--alike", page.colours[face]);

  const middle = (left + right) / 2;
  mark.append(tag(page, `${face + 1}`, middle, top - size / 2, size));
  const crowded = page.compared.length < page.boxes.length;
  if (remark && !crowded) mark.append(tag(page, remark, middle, bottom + size / 2, size));
  return mark;
}

/** A pill of text around this point, moved in where it would leave the picture. */
function tag(page, text, x, y, size) {
  const [width, height] = [size * (0.8 + 0.52 * text.length), size * 1.35];
  const inside = (value, length, limit) => Math.min(Math.max(value, length / 2), limit - length / 2);
  const transform = `translate(${inside(x, width, page.width)} ${inside(y, height, page.height)})`;
  const pill = svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: size / 3 });
  return svg("g", { class: "disco-tag", transform }, pill, svg("text", {}, text));
}
