// Line plots, heat maps and histograms, stretched to their box.

import { counted, grouped, h, precise, put, svg } from "./dom.js";

const series = (nth) => `var(--series-${nth % 8})`;
const canvas = (...children) => svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, children);

function bounds(lines) {
  let [low, high] = [Infinity, -Infinity];
  for (const [, value] of lines.flat()) if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 0];
}

export function linePlot({ steps, lines }) {
  const [low, high] = bounds(lines);
  const x = (step) => ((1000 * step) / Math.max(steps - 1, 1)).toFixed(1);
  const y = (value) => (high > low ? 96 - (92 * (value - low)) / (high - low) : 50).toFixed(1);
  const path = (points, nth) => {
    // What is no number leaves a gap.
    const move = ([step, value], at) =>
      value == null ? "" : points[at - 1]?.[1] == null ? `M${x(step)} ${y(value)}h0` : `L${x(step)} ${y(value)}`;
    return svg("path", { d: points.map(move).join(""), style: { stroke: series(nth) } });
  };
  return h("div.plot", canvas(lines.map(path)));
}

/** Runs `job` for one place at a time, and then for the latest that was asked meanwhile. */
function latest(job) {
  let [wanted, isBusy] = [null, false];
  return async (...place) => {
    wanted = place;
    if (isBusy) return;
    try {
      isBusy = true;
      while (wanted) {
        [place, wanted] = [wanted, null];
        await job(...place);
      }
    } finally {
      isBusy = false;
    }
  };
}

/** Where the pointer is in an element, from 0 to 1 each way. */
function pointed(event, element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height].map((it) => Math.min(Math.max(it, 0), 1));
}

/** An area with its axes. `rest` shows a step, which is that of the frame while the pointer is elsewhere. */
function chart(area, steps, [top, bottom], readout, rest) {
  const across = h("div.across", h("span", "0"), h("span", "step"), h("span", steps > 1 && grouped(steps - 1)));
  const element = h("div.chart", area, h("div.axis", h("span", top), h("span", bottom)), across, readout);
  let frame = null;
  area.onpointerleave = () => frame != null && rest(frame);
  // An episode may have one more frame than it has actions.
  element.showStep = (step, frames) => Math.abs(frames - steps) <= 1 && rest((frame = Math.min(step, steps - 1)));
  return element;
}

/** `read` gives the entries of a step. The plot may be thinned, so none is taken from it. */
export function fullLinePlot(plot, read) {
  const [[low, high], area] = [bounds(plot.lines), linePlot(plot)];
  const [cursor, readout] = [h("i.cursor", { hidden: true }), h("div.readout")];
  const show = latest(async (step) => {
    const entry = (text, nth) => h("span", h("i.swatch", { style: { background: series(nth) } }), text);
    put(readout, h("span.faint", `step ${grouped(step)}`), (await read({ step })).map(entry));
    cursor.style.left = `${(100 * step) / (plot.steps - 1)}%`;
    cursor.hidden = step === 0;
  });
  area.append(cursor);
  area.onpointermove = (event) => show(Math.round(pointed(event, area)[0] * (plot.steps - 1)));
  show(0);
  return chart(area, plot.steps, [high, low].map((it) => precise(it, high - low)), readout, show);
}

export const heat = (src, alt = "") => h("img.heat", { src, alt });

/** `source` gives the address of the map with at most `side` cells across, and `read` the element that a cell shows. */
export function heatMap({ steps, dim }, legend, source, read) {
  const [image, cursor, text] = [heat(null, "Heat map"), h("i.cursor", { hidden: true }), h("span")];
  const area = h("div.map", { style: { "--rows": dim } }, image, cursor);
  let side = null;
  // With more cells than pixels, the browser would drop some.
  new ResizeObserver(() => {
    const wanted = 64 * Math.floor(area.clientWidth / 64);
    if (wanted > 0 && wanted !== side) image.src = source({ side: (side = wanted) });
  }).observe(area);
  const show = latest(async (...place) => {
    const [column, row] = [image.naturalWidth, image.naturalHeight].map((cells, nth) => Math.floor(place[nth] * cells));
    const { step, entry, value } = await read({ side, column, row });
    put(text, h("span.faint", `step ${grouped(step)}, entry ${grouped(entry)}: `), value);
  });
  area.onpointermove = (event) => image.naturalWidth && show(...pointed(event, area));
  put(text, h("span.faint", `${counted(steps, "step")} of ${counted(dim, "entry", "entries")}`));
  const rest = (step) => Object.assign(cursor, { hidden: false }).style.setProperty("left", `${(100 * (step + 0.5)) / steps}%`);
  return chart(area, steps, ["0", dim > 1 && grouped(dim - 1)], h("div.readout.apart", text, legend), rest);
}

/** With `unit` it is one of lengths. */
export function histogram({ counts, start, width, min, max, origin, ends, not_finite }, unit) {
  const most = Math.max(...counts);
  const text = (number) => (typeof number !== "bigint" ? precise(number, max - min) : unit ? grouped(number) : String(number));
  const label = (number) => (unit ? `${text(number)} ${unit}` : text(number));
  const bar = (count, nth) => {
    const edges = [start + nth * width, start + (nth + 1) * width];
    const [from, to] = ends ? edges.map((edge, last) => BigInt(origin) + BigInt(edge) - BigInt(last)) : edges;
    const title = `${from === to ? "" : `${text(from)} to `}${label(to)}: ${grouped(count)}`;
    return h("i", { title, style: { "--share": count && Math.max(count / most, 0.04) } });
  };
  const odd = not_finite > 0 && h("span.bad", `${counted(not_finite, "value")} NaN or infinite`);
  if (!counts.length) return h("div.histogram", odd);
  const [least, greatest] = ends?.map(BigInt) ?? [min, max];
  if (least === greatest) return h("div.histogram", h("div.ends", h("span", `always ${label(least)}`), odd));
  return h("div.histogram", h("div.bars", counts.map(bar)), h("div.ends", h("span", text(least)), odd, h("span", label(greatest))));
}
