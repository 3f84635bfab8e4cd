// Pictures with their marks, legends, players and conversations.

import { counted, errorBox, grouped, h, precise, svg } from "./dom.js";
import { placeLabels } from "./labels.js";
import { linePlot } from "./plots.js";

const COLOURS = ["#ffd43b", "#3bf0e0", "#ff8fc7", "#a0f060", "#ffa552", "#8ec5ff", "#d9b3ff", "#ffffff"];
const percentage = (fraction) => `${100 * fraction}%`;

/** In the order met, so that a few classes never share one. */
const colours = new Map();
function colourOf(label) {
  if (!colours.has(label)) colours.set(label, COLOURS[colours.size % COLOURS.length]);
  return colours.get(label);
}

function box({ edges: [x0, y0, x1, y1], label, odd }) {
  if ([x0, y0, x1, y1].includes(null)) return null;
  const [left, top, width, height] = [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  const style = Object.fromEntries(Object.entries({ left, top, width, height }).map(([k, v]) => [k, percentage(v)]));
  return h(odd ? "div.box.odd" : "div.box", { style: { ...style, "--mark": colourOf(label) } }, label && h("span", label));
}

/** One path for all points of a kind, since a page can have thousands. */
function pointsAndTouch({ points = [], touch }) {
  const dot = ([x, y]) => `M${x} ${y}h1e-5`;
  const path = (kind, places, ...children) => svg("path", { class: kind, d: places.map(dot).join("") }, children);
  const drawn = points.filter(([x, y]) => x != null && y != null);
  // A touch beyond the edge could not be seen, so it is drawn hollow at the nearest place on it.
  const near = touch?.from.map((it) => Math.min(Math.max(it, 0), 1));
  return svg(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    path("rim", drawn),
    path("point", drawn.filter((point) => !point[2])),
    path("point occluded", drawn.filter((point) => point[2])),
    drawn.filter((point) => point[3]).map((point) => path("named", [point], svg("title", {}, point[3]))),
    touch?.to && [svg("path", { class: "swipe", d: `M${touch.from}L${touch.to}` }), path("lift", [touch.to])],
    touch && [path("halo", [near]), path("touch", [near]), String(near) !== String(touch.from) && path("beyond", [near])],
  );
}

function layerOf(marks) {
  const masks = marks.layers?.map(({ src }) => src && h("img.layer", { src, alt: "" }));
  const layer = h("div.marks", masks, marks.boxes?.map(box), pointsAndTouch(marks));
  return marks.boxes?.some((it) => it.label) ? placeLabels(layer) : layer;
}

/** As large as its place allows. Without `src`, the marks lie on a blank of that size. */
export function picture({ width, height, src, alt = "" }, marks) {
  const image = src && h(Math.max(width, height) < 256 ? "img.coarse" : "img", { src, alt });
  const frame = h(src ? "div.frame" : "div.frame.blank", { style: { "--ratio": width / height } }, image, marks && layerOf(marks));
  const element = h("div.fit", frame);
  element.showMarks = (others) => {
    if (others === marks) return;
    frame.querySelector(".marks")?.remove();
    if ((marks = others)) frame.append(layerOf(marks));
  };
  return element;
}

export function blank(marks) {
  const [width, height] = marks.size.every((side) => side > 0) ? marks.size : [4, 3];
  return picture({ width, height }, marks);
}

function scale([low, high], [least, greatest] = [low, high]) {
  const text = (number) => precise(number, high - low);
  const beyond = [least < low && `down to ${text(least)}`, greatest > high && `up to ${text(greatest)}`].filter(Boolean);
  const ends = [h("span", least < low && "≤ ", text(low)), h("i.scale"), h("span", greatest > high && "≥ ", text(high))];
  return h("div.legend", ends, beyond.length > 0 && h("span", `(${beyond.join(", ")})`));
}

export function legend({ legend }) {
  if (!legend) return null;
  const { range, extremes, instances, count } = legend;
  if (range) return scale(range, extremes);
  const entry = ([id, colour]) => h("span", h("i.swatch", { style: { background: `rgb(${colour})` } }), id);
  // A stack of zeros and ones has an object in each frame, so one colour is not one instance.
  return h("div.legend", count !== 1 && h("span", counted(count, "instance")), instances.map(entry), count > instances.length && "…");
}

export function player(src, { plot, seconds, rate, channels, is_rate_assumed }, preload) {
  const audio = h("audio", { src, controls: true, preload });
  audio.onerror = () => audio.replaceWith(errorBox("This browser cannot play it"));
  const hertz = rate && `${grouped(rate)} Hz${is_rate_assumed ? ", assumed since no field gives the rate" : ""}`;
  const facts = rate && [`${Number(seconds.toFixed(2))} s`, hertz, channels > 1 && counted(channels, "channel")].filter(Boolean);
  return h("div.player", plot && linePlot(plot), audio, facts && h("p.under", facts.join(" · ")));
}

export function conversation({ messages, count }) {
  const isAsking = (role) => ["user", "human"].includes(role.toLowerCase());
  const message = ([role, text]) => h(isAsking(role) ? "div.message.asking" : "div.message", h("h3", role), h("p", { dir: "auto" }, text));
  return h("div.chat", messages.map(message), count > messages.length && h("p.under", `and ${grouped(count - messages.length)} more`));
}
