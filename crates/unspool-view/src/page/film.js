// Filmstrips: of the frames of a value, and of the records of an episode.

import { button, counted, fault, grouped, h, icon, put, whenSeen } from "./dom.js";
import { picture } from "./figures.js";
import { api, ask, link } from "./state.js";

const FRAMES_PER_SECOND = 8;
const MOST_THUMBNAILS = 240;
/** The records of an episode that are fetched together. */
const STRETCH = 16;

/** Other cameras and the plots follow the frame that is shown. */
export function showStep(item, steps) {
  for (const it of document.querySelectorAll(".film, .filmstrip, .chart")) it.showStep?.(item, steps);
}

function mark(strip, chosen) {
  strip.querySelector("[aria-current]")?.removeAttribute("aria-current");
  chosen.ariaCurrent = true;
  strip.scrollLeft = chosen.offsetLeft - (strip.clientWidth - chosen.clientWidth) / 2;
}

/** Every frame, or evenly spaced ones of a long list. */
export function filmstrip(at, field, choose) {
  const { count, width, height } = field.figure;
  const shown = Math.min(count, MOST_THUMBNAILS);
  const thumbnail = (_, nth) => {
    const item = shown === count ? nth : Math.round((nth * (count - 1)) / (shown - 1));
    const image = h("img", { loading: "lazy", src: api("picture", { at, field: field.name, item, side: 160 }), alt: "" });
    image.onerror = () => image.replaceWith(icon("warning"));
    const attributes = { "data-item": item, "aria-label": `Frame ${item}`, style: { "--ratio": width / height } };
    return h("button.still", { ...attributes, onclick: () => choose(item) }, image, h("span", grouped(item)));
  };
  const strip = h("div.filmstrip", Array.from({ length: shown }, thumbnail));
  strip.showStep = (item, steps) => {
    if (steps !== count) return;
    const still = [...strip.children].findLast((it) => it.dataset.item <= item);
    mark(strip, still);
    if (strip.contains(document.activeElement)) still.focus({ preventScroll: true });
  };
  return strip;
}

/** `view` is its picture, and `marksOf` gives those of a frame. `step` moves on by some frames. */
export function film(at, field, view, marksOf) {
  const { count } = field.figure;
  const [image, trouble, number] = [view.querySelector("img"), h("div"), h("span.extent")];
  const slider = h("input.slider", { type: "range", min: 0, max: count - 1, value: 0, "aria-label": "Frame" });
  slider.oninput = () => showStep(slider.valueAsNumber, count);
  image.onload = () => {
    put(trouble);
    // Frames may differ in size, and the marks must not change before the picture does.
    image.parentElement.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
    view.showMarks(marksOf(slider.valueAsNumber));
  };
  image.onerror = async () => put(trouble, fault((await (await fetch(image.src)).json()).error));
  let timer = null;
  const play = button("play", "Play or pause", () => {
    const advance = () => {
      if (!play.isConnected) clearInterval(timer);
      else if (image.complete) showStep((slider.valueAsNumber + 1) % count, count);
    };
    timer = timer ? clearInterval(timer) : setInterval(advance, 1000 / FRAMES_PER_SECOND);
    put(play, icon(timer ? "pause" : "play"));
  });
  const strip = filmstrip(at, field, (item) => showStep(item, count));
  const element = h("div.film", h("div.screen", view), trouble, h("div.transport", play, slider, number), strip);
  element.showStep = (item, steps) => {
    if (steps !== count) return;
    [image.src, slider.value] = [api("picture", { at, field: field.name, item }), item];
    number.textContent = `${grouped(item)} of ${grouped(count)}`;
  };
  element.step = (by) => showStep(Math.min(Math.max(slider.valueAsNumber + by, 0), count - 1), count);
  return element;
}

/** The last one, since stepping through an episode should not fetch it again. */
let episode = null;

async function fillStills(stills, show) {
  const { tiles } = await ask("tiles", { nth: stills.map((it) => it.dataset.position).join(","), show, side: 160 });
  for (const [nth, { figure, marks }] of tiles.entries()) {
    const touch = marks?.touch && { touch: marks.touch };
    if (figure?.src) stills[nth].style.setProperty("--ratio", figure.width / figure.height);
    stills[nth].prepend(figure?.src ? picture(figure, touch) : icon("warning"));
  }
}

async function findEpisode(at, field) {
  const { id, first, last, is_whole } = await ask("episode", { at });
  const still = (_, nth) => {
    const attributes = { "data-position": first + nth, "aria-label": `Record ${first + nth}` };
    return h("a.still", attributes, h("span", grouped(first + nth)));
  };
  const stills = Array.from({ length: last - first + 1 }, still);
  for (let start = 0; start < stills.length; start += STRETCH) {
    const stretch = stills.slice(start, start + STRETCH);
    whenSeen(stretch, () => fillStills(stretch, field.name));
  }
  const extent = `${is_whole ? "" : "at least "}records ${grouped(first)} to ${grouped(last)}`;
  const caption = h("p.under", h("span", `Episode ${id}, ${extent}`), is_whole && h("span", counted(stills.length, "step")));
  const strip = h("div.filmstrip", { style: { "--ratio": field.figure.width / field.figure.height } }, stills);
  return { first, last, is_whole, name: field.name, caption, strip };
}

/** The steps of the episode, where each is a record. */
export async function showEpisode(holder, at, field) {
  const isKnown = episode?.is_whole && episode.name === field.name && episode.first <= at && at <= episode.last;
  const { first, last, caption, strip } = (episode = await (isKnown ? episode : findEpisode(at, field)));
  if (first === last || !holder.isConnected) return;
  for (const still of strip.children) still.href = link({ record: still.dataset.position });
  put(holder, caption, strip);
  mark(strip, strip.children[at - first]);
}
