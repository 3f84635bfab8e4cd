// The schema, with what each field holds over many records.

import { counted, errorBox, fieldName, fieldType, grouped, h, percent, put } from "./dom.js";
import { histogram } from "./plots.js";
import { about, ask, go, link, param, sleep } from "./state.js";

const element = h("section.schema");
const oneLine = (text) => text.replace(/\r?\n/g, "↵") || '""';

function frequent(field, { top, total, distinct }) {
  const most = top[0][1];
  if (most === 1 && total > 1) {
    const all = distinct ? `${grouped(distinct)} values, all different` : "Thousands of different values";
    return h("div", h("p.examples", top.slice(0, 3).map(([text]) => oneLine(text)).join(", "), ", …"), h("p.under", all));
  }
  const row = ([text, count]) => {
    const href = field.searched_as && link({ tab: null, field: field.name, op: "==", is: text, at: null, sample: null, all: null });
    const attributes = { href, title: href && "Show these records", style: { "--share": count / most } };
    return h("a", attributes, h("span", oneLine(text)), h("span.count", grouped(count)));
  };
  const rest = distinct == null ? "Of thousands of different values, so counts may be too low" : `and ${grouped(distinct - top.length)} more`;
  return h("div.frequent", top.map(row), distinct !== top.length && h("p.under", rest));
}

function distribution(field, seen) {
  const values = seen?.top ? frequent(field, seen) : seen?.numbers && histogram(seen.numbers);
  const lengths = (seen?.lengths ?? []).map(([unit, counts]) => h("div.lengths", histogram(counts, unit)));
  return values || lengths.length > 0 ? [values, lengths] : h("p.faint", "no values");
}

function draw({ records, done, error, fields }) {
  const seenBy = new Map(fields.map((seen) => [seen.name, seen]));
  const row = (field) => {
    const seen = seenBy.get(field.name);
    const missing = seen && records ? seen.missing / records : 0;
    return h(
      "div.row",
      { "data-name": field.name },
      h("header", fieldName(field.name), fieldType(field)),
      h(missing ? "div.missing.some" : "div.missing", percent(missing), h("span.narrow", " missing"), missing > 0 && h("p.count", `${grouped(seen.missing)} of ${grouped(records)}`)),
      h("div.distribution", distribution(field, seen)),
    );
  };
  const isAll = param("all") || (done && records === about.count);
  const progress = !done && h("progress", param("all") && about.count ? { value: records, max: about.count } : {});
  const extent = isAll && done && !error ? `From all ${counted(records, "record")}` : isAll ? `${counted(records, "record")} read` : `From a sample of ${counted(records, "record")} at the starts of files`;
  put(
    element,
    h("div.toolbar", h("h2", counted(about.fields.length, "field")), h("span.status", { role: "status" }, progress, extent), !isAll && h("button", { onclick: () => go({ all: 1 }, true) }, "Read all records")),
    error && errorBox(error),
    h("div.table", h("div.row.titles", h("span", "Field"), h("span.missing", "Missing"), h("span", "Values")), about.fields.map(row)),
  );
}

export const fields = {
  element,
  async show(signal, isNew, arrive) {
    for (let done = false; !done; await sleep(done ? 0 : 500)) {
      const answer = await ask("fields", { all: Boolean(param("all")) }, signal);
      draw(answer);
      if (isNew) arrive();
      done = answer.done;
    }
  },
  keys: { Escape: () => go({ tab: null }) },
};
