// The grid of records, with its pager, sample and filter.

import { button, counted, empty, errorBox, grouped, h, icon, put } from "./dom.js";
import { blank, conversation, picture, player } from "./figures.js";
import { chips, filter, setOptions } from "./filter.js";
import { heat, linePlot } from "./plots.js";
import { about, api, ask, conditions, go, link, param, sleep, whole } from "./state.js";

const PAGE = 24;
/** A text with more characters than this does not fit beside its name. */
const LONG = 60;

/** The positions on the page, and how many there are to page through, if that is known. */
let shown = [];
let total = null;
/** Which page that is, so that closing a record finds it as it was left. */
let shownKey = null;
let focusOn = null;

const start = () => whole("at") ?? 0;
const isSample = () => whole("sample") != null;
const isFiltered = () => conditions().field.length > 0;
const lastStart = () => Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE;
const goTo = (at) => go({ at: at > 0 ? at : null, sample: null });
const sample = () => go({ sample: Math.floor(Math.random() * 1e6), at: null });

function turn(pages) {
  if (isSample()) return sample();
  const at = Math.max(0, start() + pages * PAGE);
  const goesOn = total == null ? shown.length === PAGE : at < total;
  if (at !== start() && (pages < 0 || goesOn)) goTo(at);
}

export function marksButton() {
  const toggle = () => go({ marks: param("marks") === "0" ? null : 0 }, true);
  const element = button("marks", "Boxes", toggle, true);
  element.classList.add("marks-switch");
  element.ariaPressed = param("marks") !== "0";
  return element;
}

function jumpTo(event) {
  event.preventDefault();
  const digits = position.value.replace(/[\s,_]/g, "");
  if (!/^\d+$/.test(digits)) return position.setCustomValidity("Type a whole number"), position.reportValidity();
  position.blur();
  goTo(Math.min(Number(digits), (total ?? 1e15) - 1));
}

const position = h("input.position", { "aria-label": "Position", inputmode: "numeric", autocomplete: "off" });
position.onfocus = () => position.select();
position.oninput = () => position.setCustomValidity("");
const extent = h("span.extent");
const previous = button("previous", "Previous page", () => turn(-1));
const next = button("next", "Next page", () => turn(1));
const slider = h("input.slider", { type: "range", min: 0, step: PAGE, "aria-label": "Scroll through the dataset" });
slider.oninput = () => (position.value = grouped(slider.valueAsNumber));
slider.onchange = () => goTo(slider.valueAsNumber);
const random = button("random", "Random", sample, true);
const cover = h("select.cover", { "aria-label": "Field to show", onchange: () => go({ show: cover.value === about.covers[0] ? null : cover.value }) });
const marks = marksButton();
const applied = h("div.chips");
const tiles = h("div.tiles");
const pager = h("form.pager", { onsubmit: jumpTo }, previous, next, position, extent);
const element = h("section", h("div.toolbar", pager, slider, filter.element, cover, random, marks), applied, tiles);

function drawToolbar() {
  const known = total ?? (isFiltered() ? null : about.estimate);
  const rough = (count) => grouped(Number(count.toPrecision(2)));
  const of = known == null ? "" : ` of ${total == null ? `about ${rough(known)}` : grouped(known)}`;
  if (document.activeElement !== position) position.value = isSample() ? "" : grouped(start());
  position.placeholder = "go to";
  position.style.width = `${Math.max(grouped(known ?? 0).length, 5) + 3}ch`;
  extent.textContent = isSample() ? `${shown.length} at random${of}` : of;
  previous.disabled = isSample() || start() === 0;
  next.disabled = !isSample() && total != null && start() + PAGE >= total;
  slider.max = total == null ? (known ?? 0) : lastStart();
  slider.value = start();
  slider.style.visibility = (known ?? 0) > PAGE ? "" : "hidden";
  random.ariaPressed = isSample();
  setOptions(cover, [...about.covers, ""], (name) => name || "values only");
  cover.value = param("show") ?? about.covers[0] ?? "";
  cover.hidden = about.covers.length === 0;
  filter.draw();
}

const drawChips = (...status) => put(applied, chips(), isFiltered() && h("span.status", { role: "status" }, status));

function figure({ figure, marks, position, error, cover }) {
  if (error) return h("div.figure.damaged", errorBox(error));
  if (!figure) return null;
  const draw = {
    picture: () => picture(figure, marks),
    frames: () => [
      picture(figure, marks),
      h("div.later", figure.later.map(({ src }) => h("img", { src, alt: "" }))),
      h("span.badge", counted(figure.count, "frame")),
    ],
    heat: () => [heat(figure.src), h("span.badge", `${counted(figure.steps, "step")} × ${grouped(figure.dim)}`)],
    lines: () => linePlot(figure.plot),
    audio: () => player(api("audio", { at: position, field: cover }), figure, "none"),
    text: () => (marks ? blank(marks) : h("p.faint", figure.text === '""' ? "empty" : figure.text)),
  };
  return h(`div.figure.of-${figure.kind}`, draw[figure.kind]());
}

/** `long` has the fields that are shown as paragraphs. */
function tile(record, long) {
  const line = ([name, text]) =>
    h(long.has(name) ? "div.long" : "div", h("dt", { title: name }, h("bdi", name)), text == null ? h("dd.faint", "missing") : h("dd", { dir: "auto" }, text));
  const open = h("a.open", { "aria-label": `Record ${record.position}`, href: link({ record: record.position }) }, grouped(record.position));
  const title = record.marks?.warnings.join("\n");
  const warning = title && h("a.badge.warning", { title, href: open.href, tabindex: -1 }, icon("warning"));
  const caption = h("div.caption", open, record.chat && conversation(record.chat), h("dl", record.lines.map(line)));
  return h("article.tile", { "data-position": record.position }, figure(record), caption, warning || null);
}

/** The same for a seed, so that an address shows the same sample again. */
function drawn(seed, count) {
  const picked = new Set();
  let state = BigInt(seed);
  while (picked.size < Math.min(PAGE, count)) {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    picked.add(Number((state * BigInt(count)) >> 64n));
  }
  return [...picked];
}

const pageAt = (at) => Array.from({ length: PAGE }, (_, nth) => at + nth);
const askTiles = (nth, show, ...rest) => ask("tiles", { nth: nth.join(","), show, ...conditions() }, ...rest);

async function load(nth, signal, waiting) {
  const page = (await askTiles(nth, param("show"), signal, waiting)).tiles;
  const longLines = ({ lines, texts }) => lines.filter(([name, text]) => texts?.includes(name) && text.length > LONG);
  const long = new Set(page.flatMap(longLines).map(([name]) => name));
  shown = page.map((record) => record.position);
  put(tiles, page.map((record) => tile(record, long)));
  tiles.classList.toggle("reading", long.size > 0 || page.some((record) => record.chat));
  marks.hidden = !page.some((record) => record.marks);
  tiles.ariaBusy = false;
}

function restoreFocus() {
  for (const open of tiles.querySelectorAll("a")) open.href = link({ record: open.closest(".tile").dataset.position });
  const links = [...tiles.querySelectorAll("a.open")];
  if (focusOn) links.at(focusOn.nth ?? Math.max(0, shown.indexOf(focusOn.position)))?.focus();
  focusOn = null;
}

const waiting = () => put(tiles, empty("Waiting for the index", "These records can be read once it is built."));

/** Shows the matches as they come. Gives whether the page has all of its own. */
async function search(signal, arrive) {
  for (let loaded = 0; ; await sleep(250)) {
    const { count, passed, done, unread } = await ask("search", conditions(), signal, waiting);
    const matches = counted(count, "match", "matches");
    const lost = unread > 0 && h("span.bad", `${counted(unread, "damaged record")} not searched`);
    drawChips(done ? matches : [h("progress", { value: passed, max: about.count }), `${matches} so far`], lost);
    total = count;
    drawToolbar();
    const due = isSample() ? 0 : Math.min(Math.max(count - start(), 0), PAGE);
    if (due > loaded) await load(pageAt(start()), signal), arrive();
    else if (loaded === 0) put(tiles).ariaBusy = false;
    loaded = due;
    if (done) return loaded > 0;
  }
}

async function waitForTotal(signal) {
  for (total ??= about.count; total == null; total = about.count) {
    if (about.error) throw new Error(about.error);
    waiting();
    await sleep(100);
    signal.throwIfAborted();
  }
}

async function fill(signal, arrive) {
  total = isFiltered() ? null : about.count;
  drawChips("Searching…");
  drawToolbar();
  if (isFiltered() && (await search(signal, arrive))) return;
  if (isSample()) await waitForTotal(signal);
  await load(isSample() ? drawn(whole("sample"), total) : pageAt(start()), signal, waiting);
  if (shown.length > 0) return;
  // An estimate of their number may have led beyond the last record.
  await waitForTotal(signal);
  if (total > 0 && start() >= total) go({ at: total - 1 || null }, true);
  else put(tiles, empty(isFiltered() ? "No record matches" : "No records"));
}

function moveFocus(step) {
  const links = [...tiles.querySelectorAll("a.open")];
  const at = links.indexOf(document.activeElement);
  if (at < 0 || links[at + step]) return links[at < 0 ? 0 : at + step]?.focus();
  if ((step < 0 ? previous : next).disabled) return;
  focusOn = { nth: step < 0 ? -1 : 0 };
  turn(Math.sign(step));
}

const columns = () => getComputedStyle(tiles).gridTemplateColumns.split(" ").length;

/** What the search says of a position, once it has found what `isKnown` asks. */
async function searchNear(near, isKnown) {
  for (; ; await sleep(100)) {
    const found = await ask("search", { near, ...conditions() });
    if (found.done || isKnown(found)) return found;
  }
}

/** The record before or after this one in the grid's order. */
export async function neighbour(position, step) {
  if (isSample()) {
    const count = isFiltered() ? (await searchNear(position, () => false)).count : about.count;
    const page = (await askTiles(drawn(whole("sample"), count ?? 0), "")).tiles.map((record) => record.position);
    return step > 0 ? page.find((it) => it > position) : page.findLast((it) => it < position);
  }
  if (isFiltered()) {
    const found = await searchNear(position, ({ next, passed }) => (step > 0 ? next != null : passed >= position));
    return step > 0 ? found.next : found.previous;
  }
  return position + step >= 0 && position + step < (about.count ?? Infinity) ? position + step : null;
}

/** Leaves a record for the page that has it. */
export async function returnFrom(position) {
  focusOn = { position };
  if (isSample()) return go({ record: null });
  const nth = isFiltered() ? await searchNear(position, ({ passed }) => passed >= position).then(({ before }) => before, start) : position;
  go({ record: null, at: Math.max(0, start() + Math.floor((nth - start()) / PAGE) * PAGE) || null });
}

export const grid = {
  element,
  async show(signal, isNew, arrive) {
    const key = JSON.stringify([link({ record: null, marks: null, tab: null }), about.fields]);
    if (key !== shownKey) {
      [shownKey, tiles.ariaBusy] = [null, true];
      // Fading draws the old page again, which is not worth it for a quick answer.
      const fading = setTimeout(() => tiles.classList.add("slow"), 200);
      try {
        await fill(signal, arrive);
        signal.throwIfAborted();
        shownKey = key;
        arrive();
      } catch (error) {
        signal.throwIfAborted();
        drawChips();
        put(tiles, errorBox(error.message)).ariaBusy = false;
      } finally {
        clearTimeout(fading);
        tiles.classList.remove("slow");
      }
    }
    this.refresh();
    if (isNew) arrive();
    restoreFocus();
    filter.findMembers();
  },
  refresh() {
    if (!isFiltered()) total = about.count;
    drawToolbar();
  },
  keys: {
    ArrowLeft: () => moveFocus(-1),
    ArrowRight: () => moveFocus(1),
    ArrowUp: () => moveFocus(-columns()),
    ArrowDown: () => moveFocus(columns()),
    p: () => turn(-1),
    n: () => turn(1),
    g: () => position.focus(),
    r: sample,
    "/": () => filter.focus(),
  },
};
