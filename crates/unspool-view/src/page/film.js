// The frames of one value, as a filmstrip and as a film.

import { button, errorBox, grouped, h, icon, put } from "./dom.js";
import { api } from "./state.js";

const FRAMES_PER_SECOND = 8;
const MOST_THUMBNAILS = 240;

/** Other cameras and the plots follow the frame that is shown. */
export function showStep(item, steps) {
  for (const it of document.querySelectorAll(".film, .filmstrip, .chart")) it.showStep?.(item, steps);
}

export function mark(strip, chosen) {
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
  image.onerror = async () => put(trouble, errorBox((await (await fetch(image.src)).json()).error));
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
