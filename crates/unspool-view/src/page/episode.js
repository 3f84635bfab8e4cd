// An episode whose steps are records: its bounds, its colour scales and its filmstrip.

import { counted, grouped, h, icon, put, whenSeen } from "./dom.js";
import { picture } from "./figures.js";
import { mark } from "./film.js";
import { ask, link } from "./state.js";

/** The records that are fetched together. */
const STRETCH = 16;
/** A strip has at most this many stills on each side of the record that it was made for. */
const REACH = 500;

/** The last one, since stepping through an episode should not fetch it again. */
let known = null;

/** Its `ends` are the first and the last step that are known, each with whether the episode stops there. */
async function episodeOf({ position: at, episode: id }) {
  const has = (it) => it?.id === id && it.ends[0][0] <= at && at <= it.ends[1][0];
  if (has(known)) return known;
  const { ends } = await ask("episode", { at });
  return has(known) ? known : (known = { id, ends, scales: new Map() });
}

/** What a request for an image of this field adds to get the episode's colour scale. */
async function scaleOf({ ends, scales }, { name, figure }) {
  if (figure?.kind !== "picture" || !figure.legend?.range) return null;
  if (!scales.has(name)) scales.set(name, await ask("scale", { field: name, first: ends[0][0], last: ends[1][0] }));
  const range = scales.get(name);
  return range && { low: range[0], high: range[1] };
}

/** Gives each figure with a colour scale that of its episode. The legend still names the record's own extremes. */
export async function shareScales(record) {
  if (record.episode == null || !record.fields.some(({ figure }) => figure?.legend?.extremes)) return;
  const episode = await episodeOf(record);
  for (const field of record.fields) {
    const scale = await scaleOf(episode, field);
    if (scale) [field.figure.scale, field.figure.legend.range] = [scale, [scale.low, scale.high]];
  }
}

async function fillStills(stills, query) {
  const { tiles } = await ask("tiles", { nth: stills.map((it) => it.dataset.position).join(","), side: 160, ...query });
  for (const [nth, { figure, marks }] of tiles.entries()) {
    const touch = marks?.touch && { touch: marks.touch };
    if (figure?.src) stills[nth].style.setProperty("--ratio", figure.width / figure.height);
    stills[nth].prepend(figure?.src ? picture(figure, touch) : icon("warning"));
  }
}

/** The one that the episode has, for as long as the record is not near an end that the episode goes beyond. */
function stripOf(episode, at, { name, figure }, scale) {
  const around = (reach) => [Math.max(episode.ends[0][0], at - reach), Math.min(episode.ends[1][0], at + reach)];
  const [[first, last], [from, to], { strip }] = [around(REACH), around(REACH / 10), episode];
  if (strip?.name === name && strip.first <= from && to <= strip.last) return strip;
  const still = (_, nth) => {
    const attributes = { "data-position": first + nth, "aria-label": `Record ${first + nth}` };
    return h("a.still", attributes, h("span", grouped(first + nth)));
  };
  const stills = Array.from({ length: last - first + 1 }, still);
  for (let start = 0; start < stills.length; start += STRETCH) {
    const stretch = stills.slice(start, start + STRETCH);
    whenSeen(stretch, () => fillStills(stretch, { show: name, ...scale }));
  }
  const element = h("div.filmstrip", { style: { "--ratio": figure.width / figure.height } }, stills);
  return (episode.strip = { name, first, last, element });
}

function caption({ id, ends: [[first, starts], [last, stops]] }) {
  const extent = `${starts && stops ? "" : "at least "}records ${grouped(first)} to ${grouped(last)}`;
  return [h("span", `Episode ${id}, ${extent}`), h("span", starts && stops ? counted(last - first + 1, "step") : "counting…")];
}

export async function showEpisode(holder, record, field) {
  const [at, episode] = [record.position, await episodeOf(record)];
  const [{ ends }, scale] = [episode, await scaleOf(episode, field)];
  if (ends[0][0] === ends[1][0] || !holder.isConnected) return;
  const [{ first, element }, under] = [stripOf(episode, at, field, scale), h("p.under", caption(episode))];
  for (const still of element.children) still.href = link({ record: still.dataset.position });
  put(holder, under, element);
  mark(element, element.children[at - first]);
  // All records of a dataset may have one id, so the ends are sought only while somebody looks.
  for (const side of [0, 1]) {
    while (!ends[side][1] && holder.isConnected) {
      const from = ends[side];
      const found = await ask("episode", { at: from[0], forward: side === 1 });
      if (ends[side] === from) ends[side] = found.ends[side];
      put(under, caption(episode));
    }
  }
}
