const byId = (id) => document.getElementById(id);
const { name, header, letters, judge, groups, applied, unused } = JSON.parse(byId("labels-data").textContent);
const figures = [byId("left"), byId("right")];
const KINDS = ["score", "critique"];
const OUTCOMES = { disagreed: "The judge's two orders disagree.", undecided: "The judge did not choose.", unreviewed: "The judge's critique was unreadable." };

const pairs = groups.flatMap((group, number) => {
  const side = (aspect, place) => {
    const [[key, url, file], [critique, score]] = [group.pictures[place], group.reviews[aspect][place] ?? []];
    return { aspect, keys: [key], key, url, file, letter: letters[place], judged: { critique, score } };
  };
  group.number = number;
  group.pairs = group.pairs.map(([name, aspect, first, second, outcome, preferred]) => {
    const sides = [side(aspect, first), side(aspect, second)];
    return { group, name, aspect, sides, keys: sides.map(({ key }) => key), outcome, preferred };
  });
  return group.pairs;
});

// Decisions. The browser keeps each edit until a page shows that the command has applied it.

const subject = (kind, about) => ((about.subjects ??= {})[kind] ??= [kind, about.aspect, ...about.keys.toSorted()].join(" "));
const inForce = new Map(applied.map((each) => [subject(each.kind, { aspect: each.aspect, keys: each.pictures }), each]));
let [edits, setAside, isRemembered] = [new Map(), new Set(), true];

/** Take in what the browser kept, which another tab may have added to. */
function sync(isEdited) {
  const isNew = ([about, { time }]) => time > (inForce.get(about)?.time ?? 0);
  try {
    for (const [about, edit] of recall(name)) if (edit.time > (edits.get(about)?.time ?? 0)) edits.set(about, edit);
    edits = new Map([...edits].filter(isNew));
    if (isEdited) remember(name, edits);
  } catch {
    isRemembered = false;
  }
  setAside = new Set(pairs.flatMap(contradicted).map((side) => subject("score", side)));
}

const latest = (kind, about) => edits.get(subject(kind, about)) ?? inForce.get(subject(kind, about));
const decided = (kind, about) => latest(kind, about)?.value ?? null;

function decide(about, values) {
  for (const [kind, value] of Object.entries(values)) {
    const time = Math.max(Date.now(), (latest(kind, about)?.time ?? 0) + 1);
    edits.set(subject(kind, about), { kind, aspect: about.aspect, pictures: about.keys, value, labeller: byId("labeller").value, time });
  }
  sync(true);
  draw();
}

// The rules of training/critic/labelling.py, so that the page shows what the command will write.

const score = (side) => decided("score", side) ?? side.judged.score;
const isSetAside = (side) => setAside.has(subject("score", side));
const given = (kind, side) => decided(kind, side) ?? (isSetAside(side) ? null : side.judged[kind]) ?? null;

function contradicted(pair) {
  const won = pair.keys.indexOf(decided("better", pair));
  if (won < 0) return [];
  const [winner, loser] = [pair.sides[won], pair.sides[1 - won]];
  return [winner.judged.score < score(loser) && winner, score(winner) < loser.judged.score && loser].filter(Boolean);
}

/** The winner's index or null, whether a person decided, a sentence, and whether the scores disagree. */
function choice(pair) {
  if (pair.outcome === "identical") return [null, false, "These are the same picture."];
  const [first, second] = pair.sides.map(score);
  const higher = first > second ? 0 : second > first ? 1 : null;
  const isAgainst = (preferred) => preferred !== null && higher !== null && higher !== preferred;
  const chosen = decided("better", pair);
  if (chosen === "drop") return [null, true, "A person dropped this pair."];
  const won = pair.keys.indexOf(chosen);
  if (chosen) return [won, true, "A person chose.", isAgainst(won) && pair.sides.every((side) => given("score", side))];
  const own = pair.sides.filter((side) => decided("score", side)).length;
  if (own === 2 && higher !== null) return [higher, true, "A person's two scores decide."];
  if (own && isAgainst(pair.preferred)) return [null, false, "The judge's choice goes against a person's score, so it gives no label.", true];
  if (pair.preferred === null) return [null, false, judge ? OUTCOMES[pair.outcome] : "Nobody has chosen yet."];
  return [pair.preferred, false, "The judge chose.", isAgainst(pair.preferred)];
}

// The page

const isOpen = (pair) => pair.outcome !== "identical" && choice(pair)[0] === null && !choice(pair)[1];
const lacksReview = (side) => isSetAside(side) && KINDS.some((kind) => decided(kind, side) === null);
const isDisputed = (side, kind) => unused[subject(kind, side)] && !latest(kind, side).time;
const FILTERS = {
  All: () => true,
  Open: isOpen,
  "To check": (pair) => choice(pair)[3] || pair.sides.some((side) => KINDS.some((kind) => isDisputed(side, kind))) || (decided("better", pair) && pair.sides.some(lacksReview)),
  "By a person": (pair) => choice(pair)[1],
};
let [filter, pair] = ["All", pairs.find(({ name }) => `#${name}` === location.hash) ?? pairs[0]];

function show(next) {
  document.activeElement.blur();
  if (next) history.replaceState(null, "", `#${(pair = next).name}`);
  draw();
  byId("scene").scrollIntoView({ block: "nearest" });
}

/** The nearest pair that the filter lets through, in one direction. */
function neighbour(step, inOtherPrompt) {
  const at = pairs.indexOf(pair);
  const fits = (other) => FILTERS[filter](other) && !(inOtherPrompt && other.group === pair.group);
  const found = step > 0 ? pairs.slice(at + 1).find(fits) : pairs.slice(0, at).findLast(fits);
  return inOtherPrompt ? found?.group.pairs.find(fits) : found;
}

/** A key moves on, unless the choice has just set a review aside, which the person should see. */
function choose(value, movesOn) {
  if (pair.outcome === "identical") return movesOn && show(neighbour(1));
  const before = pair.sides.filter(lacksReview).length;
  decide(pair, { better: value });
  if (movesOn && pair.sides.filter(lacksReview).length <= before) show(neighbour(1));
}

const rounded = (value) => (typeof value === "number" ? +value.toFixed(2) : value);
const offer = (text, label, about, values, className) => html("div", { className }, `${text} `, button(label, () => decide(about, values), { tabIndex: -1 }));

function offers(side) {
  const { critique, score } = side.judged;
  const judges = `${rounded(score)} and “${critique}”`;
  const rows = KINDS.flatMap((kind) => {
    const inSheet = [...(isDisputed(side, kind) ? [given(kind, side)] : []), ...(unused[subject(kind, side)] ?? [])];
    const others = inSheet.filter((value) => isDisputed(side, kind) || value !== given(kind, side));
    return others.map((value) => offer(`A row of the sheet gives this ${kind}: ${value}`, "Use it", side, { [kind]: value }, "warn"));
  });
  const missing = Object.fromEntries(KINDS.filter((kind) => decided(kind, side) === null).map((kind) => [kind, side.judged[kind]]));
  if (lacksReview(side)) rows.push(offer(`A person's choice goes against the judge's ${judges}, so that is set aside.`, "Keep it", side, missing, "warn"));
  if (KINDS.some((kind) => decided(kind, side) !== null)) {
    rows.push(offer(`Edited by a person.${score && !lacksReview(side) ? ` The judge gave ${judges}` : ""}`, "Undo the edit", side, { score: null, critique: null }, "muted"));
  }
  return rows;
}

function drawSide(figure, index) {
  const side = pair.sides[index];
  figure.querySelector("a").href = side.url;
  const image = figure.querySelector("img");
  if (image.getAttribute("src") !== side.url) Object.assign(image, { src: side.url, alt: `Picture ${side.letter}` });
  image.title = choice(pair)[1] ? side.file : ""; // its name may tell its generator, which would sway the choice
  const isBetter = choice(pair)[0] === index;
  figure.className = isBetter ? "current" : "";
  Object.assign(figure.querySelector(".better"), { textContent: `${side.letter} is better`, ariaPressed: isBetter, disabled: pair.outcome === "identical" });
  for (const kind of KINDS) {
    const field = figure.querySelector(`.${kind}`);
    if (field !== document.activeElement) field.value = rounded(given(kind, side)) ?? "";
  }
  figure.querySelector(".offers").replaceChildren(...offers(side));
}

function chip(other) {
  const [preferred, byPerson] = choice(other);
  const [first, second] = other.sides.map(({ letter }) => letter);
  const sign = preferred === null ? (byPerson ? "×" : "?") : "><"[preferred];
  const className = [FILTERS["To check"](other) ? "warn" : byPerson ? "good" : "", preferred === null ? "muted" : ""].join(" ");
  return button(`${first} ${sign} ${second}${byPerson ? " ✓" : ""}`, () => show(other), { className, ariaPressed: other === pair, title: choice(other)[2] });
}

const title = (aspect) => aspect[0].toUpperCase() + aspect.slice(1).replace("_", " ");

function draw() {
  const { group } = pair;
  const pick = (name) => () => ((filter = name), show(pairs.find(FILTERS[name])));
  const filters = Object.entries(FILTERS).map(([name, fits]) => [name, pairs.filter(fits).length]);
  byId("filters").replaceChildren(...filters.map(([name, count]) => button(`${name} ${count.toLocaleString()}`, pick(name), { ariaPressed: name === filter, disabled: !count })));
  Object.assign(byId("save"), { textContent: `Save ${edits.size} decision${edits.size === 1 ? "" : "s"}`, disabled: !edits.size });
  Object.assign(byId("trouble"), { hidden: isRemembered, textContent: "This browser cannot keep your edits. Save them before you leave the page." });
  byId("prompt").replaceChildren(html("span", { className: "badge" }, title(pair.aspect)), ` ${group.prompt}`);
  const reference = (src, at) => html("a", { href: src, target: "_blank" }, html("img", { src, alt: `Reference ${at + 1}`, title: `Reference ${at + 1}` }));
  byId("references").replaceChildren(...(group.shown ??= group.references.map(reference)));
  figures.forEach(drawSide);
  const [, , sentence, isAgainst] = choice(pair);
  const chosen = decided("better", pair);
  byId("verdict").replaceChildren(
    button("Drop the pair", () => choose("drop"), { ariaPressed: chosen === "drop" }),
    button("Undo the choice", () => choose(null), { disabled: !chosen }),
    sentence,
    isAgainst ? html("span", { className: "badge warn" }, "against scores") : "",
    html("code", { className: "save muted" }, pair.name),
  );
  const row = (aspect) => html("div", { className: "filters" }, html("b", {}, title(aspect)), ...group.pairs.filter((other) => other.aspect === aspect).map(chip));
  byId("pairs").replaceChildren(...[...new Set(group.pairs.map(({ aspect }) => aspect))].map(row));
  const step = (text, ...way) => button(text, () => show(neighbour(...way)), { disabled: !neighbour(...way) });
  const place = `Prompt ${group.number + 1} of ${groups.length.toLocaleString()}`;
  byId("pages").replaceChildren(step("Previous prompt", -1, true), step("Previous pair", -1), place, step("Next pair", 1), step("Next prompt", 1, true));
}

figures.forEach((figure, index) => {
  const [better, scored, critique] = [".better", ".score", ".critique"].map((name) => figure.querySelector(name));
  better.onclick = () => choose(pair.keys[index]);
  let before = null; // what an invalid entry goes back to, or typing 10 would leave a score of 1
  scored.onfocus = () => ((before = decided("score", pair.sides[index])), scored.select());
  scored.oninput = () => {
    const score = !scored.reportValidity() ? before : scored.value ? scored.valueAsNumber : null;
    if (score !== decided("score", pair.sides[index])) decide(pair.sides[index], { score });
  };
  scored.onbeforeinput = (event) => {
    if (!event.data?.includes(",")) return;
    event.preventDefault(); // a browser in English would drop a decimal comma
    document.execCommand("insertText", false, event.data.replaceAll(",", "."));
  };
  scored.onblur = () => (scored.value = rounded(given("score", pair.sides[index])) ?? "");
  critique.oninput = () => decide(pair.sides[index], { critique: critique.value });
});
/** Pasted text can hold characters for which the command would refuse the whole file. */
const asText = (value) => (typeof value === "string" ? value.replace(/[\0\p{Surrogate}]/gu, "") : value);
const asSaved = (edit) => ({ ...edit, value: asText(edit.value), labeller: asText(edit.labeller || byId("labeller").value) });
byId("save").onclick = () => saveDecisions({ ...header, decisions: [...edits.values()].map(asSaved) });
byId("labeller").oninput = ({ target }) => remember("disco-labeller", new Map([["name", target.value]]));
addEventListener("storage", () => (sync(), draw()));
addEventListener("beforeunload", (event) => isRemembered || !edits.size || event.preventDefault());
addEventListener("keydown", ({ key, target }) => key === "Escape" && target.blur());
onKeys({
  1: () => choose(pair.keys[0], true),
  2: () => choose(pair.keys[1], true),
  x: () => choose("drop", true),
  u: () => decided("better", pair) && choose(null),
  s: () => figures[0].querySelector(".score").focus(),
  n: () => show(neighbour(1, true)),
  p: () => show(neighbour(-1, true)),
  ArrowLeft: () => show(neighbour(-1)),
  ArrowRight: () => show(neighbour(1)),
});
sync(true);
if (isRemembered) byId("labeller").value = recall("disco-labeller").get("name") ?? "";
draw();
