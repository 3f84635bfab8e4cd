// One record in full: its main figure on a stage, beside every field.

import { button, counted, empty, errorBox, fieldName, fieldType, grouped, h, put } from "./dom.js";
import { shareScales, showEpisode } from "./episode.js";
import { blank, conversation, legend, picture, player } from "./figures.js";
import { film, filmstrip, showStep } from "./film.js";
import { marksButton, neighbour, returnFrom } from "./grid.js";
import { fullLinePlot, heatMap } from "./plots.js";
import { about, api, ask, go, link, param, request, sleep, whole } from "./state.js";
import { prose, values } from "./values.js";

/** The longest side that the server sends. */
const MOST_SIDE = 4096;
/** The milliseconds that a record waits for the colour scales of its episode, before it is drawn with its own. */
const SCALES_TIMEOUT = 400;

const element = h("section.record");
const current = () => whole("record");
let shownKey = null;
/** Whether the user has chosen a frame, so that the arrow keys belong to the film. */
let isInFilm = false;
/** The frame that was clicked in a strip whose field is on its way to the stage. */
let wantedStep = null;
/** Each starts where the one before it led. */
let moves = Promise.resolve();

function move(job) {
  const run = () => current() != null && job(current());
  return (moves = moves.then(run, run));
}

const step = (by) => move((at) => neighbour(at, by).then((record) => record != null && go({ record }, true)));
const close = () => move(returnFrom);
const arrow = (by) => (isInFilm ? element.querySelector(".film").step(by) : step(by));

/** Through a script, since a link would save the server's complaint as the file. `trouble` gets that. */
function download(at, field, label, trouble) {
  const save = async () => {
    const waiting = () => put(trouble, h("p.faint", "The download waits for the index"));
    const response = await request("stored", { at, field }, undefined, waiting);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: response.headers.get("Content-Disposition").split('"')[1] }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    put(trouble);
  };
  const onclick = () => save().catch((error) => put(trouble, errorBox(`The download failed: ${error.message}`)));
  const control = button("download", label, onclick, field == null);
  if (field == null) put(control.lastChild, "Download");
  return control;
}

function figureOf(at, field) {
  const { figure, name } = field;
  const source = (more) => api("picture", { at, field: name, ...figure.scale, ...more });
  const read = (place) => ask("readout", { at, field: name, ...place });
  const stage = () => go({ show: name }, true);
  const draw = {
    picture() {
      const view = picture({ ...figure, src: source({ side: 640 }), alt: name });
      return [h("button.screen", { onclick: stage, title: "Show it large", style: { "--ratio": figure.width / figure.height } }, view), legend(figure)];
    },
    frames: () => [filmstrip(at, field, (item) => (stage(), (wantedStep = item))), legend(figure)],
    heat: () => heatMap(figure, legend(figure), source, read),
    lines: () => fullLinePlot(figure.plot, read),
    audio: () => player(api("audio", { at, field: name }), figure, "metadata"),
    prose: () => prose(at, field),
    chat: () => conversation(figure),
  };
  return draw[figure.kind]();
}

function valueOf(at, field) {
  const { figure, summary } = field;
  if (summary == null) return !field.error && h("p.faint", "missing");
  if (figure?.kind === "prose") return h("p.faint", counted(figure.length, "character"));
  if (figure?.kind === "chat") return values(at, { ...field, summary: counted(figure.count, "message") });
  return field.has_more ? values(at, field) : h("p", { dir: "auto" }, summary);
}

function fieldRow(at, field, isStaged) {
  const [head, trouble] = [h("header", fieldName(field.name), fieldType(field)), h("div.trouble", { role: "alert" })];
  const value = h("div.value", valueOf(at, field));
  const figure = field.figure && !isStaged && h("div.shown", figureOf(at, field));
  const save = (field.summary != null || field.error) && download(at, field.name, `Download ${field.name} as stored`, trouble);
  return h("div.field", { "data-name": field.name }, head, value, save, field.error && errorBox(field.error), trouble, figure);
}

const notes = (marks) => marks?.notes.map((note) => h("span", note));

/** Where the picture would be, if there are only its marks or its error. */
function emptyStage({ marks }, damaged) {
  const caption = damaged ? [fieldName(damaged.name), "is damaged"] : "These marks have no image";
  const under = h("div.under", h("span", caption), notes(marks));
  return h("div.stage", damaged && errorBox(damaged.error), marks && h("div.screen", blank(marks)), under, marks?.warnings.map(errorBox));
}

function stage(record, field) {
  const [at, { figure, name }] = [record.position, field];
  for (const layer of figure.marks.flatMap((marks) => marks?.layers ?? [])) layer.src = api("picture", { at, ...layer });
  const [marks, marksOf] = [figure.marks[0], (item) => figure.marks[Math.min(item, figure.marks.length - 1)]];
  const view = picture({ ...figure, src: api("picture", { at, field: name, item: 0, ...figure.scale }), alt: name }, marks);
  const screen = figure.kind === "frames" ? film(at, field, view, marksOf) : h("div.screen", view);
  if (figure.kind === "frames") screen.onpointerdown = screen.onclick = () => (isInFilm = true);
  const steps = h("div.episode");
  if (record.episode != null) showEpisode(steps, record, field).catch((error) => put(steps, errorBox(error.message)));
  const size = h("span", ` ${figure.width} × ${figure.height}`);
  // Frames may differ in size. One that had to shrink does not tell its own.
  view.querySelector("img").addEventListener("load", ({ target: { naturalWidth: width, naturalHeight: height } }) => {
    if (figure.count && Math.max(width, height) <= MOST_SIDE / 2) put(size, ` ${width} × ${height}`);
  });
  const caption = h("span", fieldName(name), size, figure.bands && `, the first of ${figure.bands} bands`);
  const under = h("div.under", caption, figure.marks.length === 1 && notes(marks), legend(figure));
  const warnings = new Set(figure.marks.flatMap((marks) => marks?.warnings ?? []));
  return h("div.stage", screen, under, [...warnings].slice(0, 4).map(errorBox), steps);
}

/** The field that was asked for, or else the likeliest, even if it is damaged. */
function toStage({ fields }) {
  const isPicture = (field) => ["picture", "frames"].includes(field.figure?.kind);
  const named = (name) => fields.find((it) => it.name === name && (isPicture(it) || (it.error && it.is_picture)));
  return [param("show"), ...about.covers, ...fields.map((it) => it.name)].map(named).find(Boolean);
}

function draw(record) {
  const [at, staged, trouble] = [record.position, toStage(record), h("div.trouble", { role: "alert" })];
  const place = record.file && h("span.place", { title: record.file }, h("bdi", `${record.file}, record ${grouped(record.number)}`));
  const [previous, next] = [button("previous", "Previous record", () => step(-1)), button("next", "Next record", () => step(1))];
  [previous.disabled, next.disabled] = [at === 0, at + 1 === about.count];
  const toolbar = h(
    "div.toolbar",
    button("back", "All records", close, true),
    h("div.pager", previous, next, h("h2", `Record ${grouped(at)}`)),
    place,
    (staged?.figure?.marks ?? [record.marks]).some(Boolean) && marksButton(),
    about.has_record_files && download(at, null, "Download the record as stored", trouble),
  );
  const fields = h("div.fields", record.fields.map((field) => fieldRow(at, field, field === staged)));
  const staging = staged?.figure ? stage(record, staged) : (staged || record.marks) && emptyStage(record, staged);
  const focused = element.contains(document.activeElement) && document.activeElement.ariaLabel;
  put(element, toolbar, trouble, record.error ? errorBox(record.error) : h(staging ? "div.split" : "div.single", staging, fields));
  [...toolbar.querySelectorAll("button")].find((it) => it.ariaLabel === focused)?.focus({ preventScroll: true });
  if (staged?.figure?.count) showStep(wantedStep ?? 0, staged.figure.count);
  [isInFilm, wantedStep] = [wantedStep != null && Boolean(staged?.figure?.count), null];
}

export const record = {
  element,
  async show(signal, isNew) {
    const key = JSON.stringify([link({ marks: null }), about.fields]);
    if (key === shownKey && !isNew) return;
    if (isNew) put(element);
    const waiting = () => put(element, empty("Waiting for the index", "This record can be read once it is built."));
    [shownKey, isInFilm, element.ariaBusy] = [null, false, true];
    try {
      const record = await ask("record", { at: current() }, signal, waiting);
      // The episode's strip says what went wrong.
      const sharing = shareScales(record).catch(() => {});
      const isLate = await Promise.race([sharing, sleep(SCALES_TIMEOUT).then(() => true)]);
      signal.throwIfAborted();
      draw(record);
      const drawn = element.firstChild;
      if (isLate) sharing.then(() => element.contains(drawn) && draw(record));
      shownKey = key;
    } catch (error) {
      signal.throwIfAborted();
      put(element, h("div.toolbar", button("back", "All records", close, true)), errorBox(error.message));
    }
    element.ariaBusy = false;
  },
  keys: { ArrowLeft: () => arrow(-1), ArrowRight: () => arrow(1), p: () => step(-1), n: () => step(1), Escape: close },
};
