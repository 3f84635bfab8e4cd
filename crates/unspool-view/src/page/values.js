// The values of a field in full, fetched a portion at a time.

import { errorBox, grouped, h, indented } from "./dom.js";
import { ask } from "./state.js";

/** The index of a value, as one would subscript the array. */
function subscript(flat, shape) {
  const places = [];
  for (const side of shape.toReversed()) [places[places.length], flat] = [flat % side, Math.floor(flat / side)];
  return places.toReversed();
}

function rows({ items, shape, columns }, from) {
  const areWhole = shape.length > 1 && shape.at(-1) === columns;
  const row = (_, nth) => {
    const cells = items.slice(nth * columns, (nth + 1) * columns).map((item) => h("td", item));
    const place = subscript(from + nth * columns, shape).slice(0, areWhole ? -1 : undefined);
    return h("tr", h("th", place.join(", ")), cells);
  };
  const heading = from === 0 && areWhole && columns > 8 && h("tr.columns", h("th"), Array.from({ length: columns }, (_, nth) => h("th", String(nth))));
  return [heading, ...Array.from({ length: Math.ceil(items.length / columns) }, row)].filter(Boolean);
}

function fill(body, at, field) {
  const [table, text] = [h("table"), h("pre", { dir: "auto" })];
  let json = "";
  const load = async (from) => {
    const portion = await ask("values", { at, field, from });
    if (portion.items) table.append(...rows(portion, from));
    else if (portion.is_json) text.textContent = indented((json += portion.text));
    else text.append(portion.text);
    const onclick = (event) => (event.target.remove(), guarded(portion.next));
    const left = `${grouped(portion.total - portion.next)} ${portion.items ? "" : "bytes "}left`;
    const rest = portion.next != null && h("button", { onclick }, `More (${left})`);
    body.append(...[from === 0 && (portion.items ? table : text), rest].filter(Boolean));
  };
  const guarded = (from) => load(from).catch((error) => body.append(errorBox(error.message)));
  guarded(0);
  return body;
}

/** Folded under their summary. */
export function values(at, { name, summary }) {
  const body = h("div.values");
  const details = h("details", h("summary", summary), body);
  details.addEventListener("toggle", () => fill(body, at, name), { once: true });
  return details;
}

export const prose = (at, { name }) => fill(h("div.prose"), at, name);
