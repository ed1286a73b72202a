const { pictures, chunks, chunk, page, folder, decisions, delivery } = JSON.parse(document.getElementById("gallery-data").textContent);
const [filters, grid, pages, dialog] = document.getElementById("gallery").children;
const MOST_MATCHES = 8;
const listed = pictures.filter((picture) => !picture.unlisted);
let [kind, shown, current] = ["All", listed, 0];

pictures.forEach((picture, index) => Object.assign(picture, { index, links: [] }));
for (const picture of pictures) {
  for (const [face, at, other, similarity] of picture.matches) {
    picture.links.push([face, pictures[at], other, similarity]);
    if (other >= 0 && pictures[at] !== picture) pictures[at].links.push([other, picture, face, similarity]);
  }
}

// Decisions. Those that are not saved yet outlive a reload, until the next run writes a new page.

const chosen = decisions ? recall(delivery) : new Map();
const isKept = (picture) => chosen.get(picture.file) ?? picture.kept;

function decide(picture, keep) {
  if (!decisions || !picture.aspect) return;
  chosen.set(picture.file, keep);
  remember(delivery, chosen);
  draw();
}

function save() {
  const fresh = listed.filter(({ file }) => chosen.has(file)).map(({ file, sha256 }) => ({ file, sha256, keep: chosen.get(file) }));
  saveDecisions({ ...decisions, pictures: [...decisions.pictures.filter(({ file }) => !chosen.has(file)), ...fresh] });
}

const choices = (picture) =>
  decisions && picture.aspect
    ? [true, false].map((keep) =>
        button(keep ? "Keep" : "Reject", () => decide(picture, keep), { ariaPressed: isKept(picture) === keep, className: keep ? "good" : "bad" }),
      )
    : [];

// Images

async function thumbnail({ index }) {
  const at = Math.floor(index / chunk);
  if (typeof chunks[at] === "string") {
    chunks[at] = new Promise((resolve) => {
      const done = ({ target }) => resolve(target.thumbnails ?? []);
      document.head.append(html("script", { src: chunks[at], onload: done, onerror: done }));
    });
  }
  return `data:image/jpeg;base64,${(await chunks[at])[index % chunk] ?? ""}`;
}

/** A large one is the image's own file, if that is still where it was. */
function image(picture, isLarge) {
  const element = html("img", { alt: picture.file });
  const useThumbnail = async () => Object.assign(element, { onerror: null, src: await thumbnail(picture) });
  if (isLarge && folder && picture.url) Object.assign(element, { onerror: useThumbnail, src: `${folder}/${picture.url}` });
  else useThumbnail();
  return element;
}

function marked(picture, isLarge) {
  if (!picture.aspect) return html("div", { className: "mat" }, html("p", { className: "muted" }, "No picture"));
  const marks = picture.marks.map(([left, top, width, height, kind, label]) => {
    const letter = label && html("b", { className: top + height > 92 || height > 30 ? "inside" : "" }, label);
    return html("span", { className: `mark ${kind}`, style: `left:${left}%;top:${top}%;width:${width}%;height:${height}%` }, letter);
  });
  const style = `--aspect:${picture.aspect}`;
  return html("div", { className: "mat", style }, html("div", { className: "picture" }, image(picture, isLarge), ...marks));
}

function crop(picture, face, caption) {
  const [left, top, width, height] = picture.marks[face] ?? [0, 0, 100, 100];
  const whole = image(picture, true);
  whole.style = `width:${1e4 / width}%;left:${(-100 * left) / width}%;top:${(-100 * top) / height}%`;
  return html("figure", {}, html("div", { className: "crop", style: `aspect-ratio:${(picture.aspect * width) / height}` }, whole), html("figcaption", {}, caption));
}

function matches(picture) {
  const faces = [...new Set(picture.links.map(([face]) => face))].sort((a, b) => a - b);
  return faces.map((face) => {
    const links = picture.links.filter((link) => link[0] === face).sort((a, b) => b[3] - a[3]);
    const once = [...new Map(links.map((link) => [`${link[1].index} ${link[2]}`, link])).values()].slice(0, MOST_MATCHES);
    const place = (other, at) => (other === picture ? `face ${at + 1}` : other.file);
    const others = once.map(([, other, at, similarity]) => crop(other, at, `${similarity.toFixed(2)} ${place(other, at)}`));
    return html("div", { className: "matches" }, crop(picture, face, `Face ${face + 1}`), ...others);
  });
}

// The page

function caption(picture, isLarge) {
  const tone = (name) => (["Passed", "Kept"].includes(name) ? "good" : name === "Cannot judge" ? "warn" : "bad");
  return html(
    "figcaption",
    {},
    html("div", { className: "name" }, picture.file),
    html("div", {}, ...picture.kinds.map((name) => html("span", { className: `badge ${tone(name)}` }, name))),
    html("div", {}, picture.text),
    html("div", { className: isLarge ? "muted" : "muted brief" }, picture.prompt ?? ""),
    html("div", { className: "filters" }, ...choices(picture)),
  );
}

const counts = new Map([["All", listed.length]]);
for (const name of listed.flatMap((picture) => picture.kinds)) counts.set(name, (counts.get(name) ?? 0) + 1);

function filter(name) {
  [kind, current] = [name, 0];
  shown = listed.filter((picture) => name === "All" || picture.kinds.includes(name));
  draw();
}

function move(to, enlarge) {
  current = Math.max(0, Math.min(to, shown.length - 1));
  if (enlarge) dialog.showModal();
  draw();
  grid.querySelector(".current").scrollIntoView({ block: "nearest" });
}

function draw() {
  const first = current - (current % page);
  const named = [...counts].map(([name, count]) => button(`${name} ${count.toLocaleString()}`, () => filter(name), { ariaPressed: name === kind }));
  filters.replaceChildren(...named, decisions ? button(`Save ${chosen.size} decisions`, save, { className: "save", disabled: !chosen.size }) : "");
  grid.replaceChildren(
    ...shown.slice(first, first + page).map((picture, at) => {
      const mat = Object.assign((picture.mat ??= marked(picture)), { onclick: () => move(first + at, true) });
      return html("figure", { className: first + at === current ? "current" : "" }, mat, caption(picture));
    }),
  );
  pages.replaceChildren(
    button("Previous", () => move(first - page), { disabled: !first }),
    `${first + 1} to ${Math.min(first + page, shown.length)} of ${shown.length.toLocaleString()}`,
    button("Next", () => move(first + page), { disabled: first + page >= shown.length }),
  );
  if (!dialog.open) return;
  const picture = shown[current];
  dialog.replaceChildren(marked(picture, true), html("aside", {}, button("Close", () => dialog.close(), { className: "close" }), caption(picture, true), ...matches(picture)));
}

const step = (keep) => () => (decide(shown[current], keep), move(current + 1));
onKeys({
  ArrowLeft: () => move(current - 1),
  ArrowRight: () => move(current + 1),
  e: () => move(current, true),
  ...(decisions && { k: step(true), r: step(false) }),
});
draw();
