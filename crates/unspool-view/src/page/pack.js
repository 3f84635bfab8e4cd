// A pack: the tree of its tensors, its documents and its word lists.

import { counted, empty, errorBox, grouped, h, icon, indented, precise, put, size, whenSeen } from "./dom.js";
import { histogram } from "./plots.js";
import { about, ask, go, param, whole } from "./state.js";

/** Of a larger pack only the top of the tree is open at first, since a tensor that is seen is read. */
const OPEN_UP_TO = 300;

/** One at a time, so that the browser has connections left for everything else. */
let queue = Promise.resolve();
const known = new Map();
function statistics(nth) {
  if (!known.has(nth)) known.set(nth, (queue = queue.catch(() => {}).then(() => ask("tensor", { nth }))));
  return known.get(nth);
}

function treeOf(tensors) {
  const root = { children: new Map(), tensors: [], size: 0, count: 0 };
  for (const tensor of tensors) {
    const parts = tensor.name.split(/(?<=[./])/);
    let node = root;
    for (const part of parts.slice(0, -1)) {
      if (!node.children.has(part)) node.children.set(part, { children: new Map(), tensors: [], size: 0, count: 0 });
      node = node.children.get(part);
      [node.size, node.count] = [node.size + tensor.size, node.count + 1];
    }
    node.tensors.push([parts.at(-1), tensor]);
  }
  return root;
}

function tensorRow(label, tensor, depth) {
  const cell = h("div.distribution");
  const show = (seen) =>
    put(cell, seen ? [histogram(seen), seen.mean != null && h("span.mean", `mean ${precise(seen.mean, seen.max - seen.min)}`)] : h("span.faint", "no numbers to show"));
  const name = h("header", { title: tensor.name }, h("span.name", label), h("span.type", `${tensor.dtype} ${tensor.shape}`));
  const row = h("div.row", { "data-name": tensor.name, style: { "--depth": depth } }, name, h("span.size", size(tensor.size)), cell);
  whenSeen([row], () => statistics(tensor.nth).then(show, (error) => put(cell, errorBox(error.message))));
  return row;
}

function branches(node, depth, open) {
  const branch = ([label, child]) => {
    while (child.children.size === 1 && child.tensors.length === 0) {
      const [[part, only]] = child.children;
      [label, child] = [label + part, only];
    }
    if (child.count === 1) return tensorRow(label + child.tensors[0][0], child.tensors[0][1], depth);
    const title = h("header", icon("next"), h("span.name", label.slice(0, -1)), h("span.type", counted(child.count, "tensor")));
    const details = h("details", { open }, h("summary.row", { style: { "--depth": depth } }, title, h("span.size", size(child.size))));
    const fill = () => details.append(h("div", branches(child, depth + 1, open)));
    if (open) fill();
    else details.addEventListener("toggle", fill, { once: true });
    return details;
  };
  return [node.tensors.map(([label, tensor]) => tensorRow(label, tensor, depth)), [...node.children].map(branch)];
}

/** A box whose text is `find` in the address. */
function searchBox(label) {
  const input = h("input", { type: "search", "aria-label": label, placeholder: label });
  input.oninput = () => go({ find: input.value || null }, true);
  const sync = () => document.activeElement !== input && (input.value = param("find") ?? "");
  return { input, sync, element: h("label.filter.wide", icon("filter"), input) };
}

function tensorsView() {
  const [search, status, table] = [searchBox("Find a tensor"), h("span.status"), h("div.table")];
  return {
    element: h("section.tensors", h("div.toolbar", search.element, status), table),
    show() {
      const text = (param("find") ?? "").toLowerCase();
      const found = about.tensors.map((it, nth) => ({ ...it, nth })).filter((it) => it.name.toLowerCase().includes(text));
      search.sync();
      status.textContent = `${counted(found.length, "tensor")}, ${size(found.reduce((sum, it) => sum + it.size, 0))}`;
      const titles = h("div.row.titles", h("span", "Tensor"), h("span.size", "Size"), h("span", "Values"));
      put(table, found.length ? [titles, branches(treeOf(found), 0, found.length <= OPEN_UP_TO)] : empty("No tensors"));
    },
    keys: { "/": () => search.input.focus() },
  };
}

function wordsView() {
  const [search, status, list] = [searchBox("Find a word"), h("span.status", { role: "status" }), h("ol.words")];
  const choice = h("select", { "aria-label": "Word list", onchange: () => go({ vocab: choice.value }) });
  const more = h("button.more", { hidden: true }, "More");
  const load = async (from, signal) => {
    const { count, words } = await ask("words", { nth: choice.value, text: param("find"), from }, signal);
    if (from === 0) put(list);
    list.append(...words.map(([id, word]) => h("li", h("span", word), h("span.count", String(id)))));
    status.textContent = param("find") ? counted(count, "match", "matches") : counted(count, "word");
    more.hidden = list.children.length >= count;
    more.onclick = () => ((more.hidden = true), load(list.children.length, signal));
  };
  return {
    element: h("section", h("div.toolbar", choice, search.element, status), list, more),
    show(signal) {
      put(choice, about.vocabs.map(({ name }, nth) => h("option", { value: nth, selected: nth === whole("vocab") }, name)));
      search.sync();
      return load(0, signal);
    },
    keys: { "/": () => search.input.focus() },
  };
}

function documentsView() {
  const element = h("section.documents");
  const card = async (name, nth) => h("article", h("h2", name), h("pre", indented(await ask("document", { nth }))));
  return { element, show: async () => put(element, await Promise.all(about.documents.map(card))), keys: {} };
}

/** By the name in the address: a title and a view. */
export function packTabs() {
  return [
    ["tensors", "Tensors", tensorsView()],
    about.vocabs.length > 0 && ["words", "Words", wordsView()],
    about.documents.length > 0 && ["documents", "Documents", documentsView()],
  ].filter(Boolean);
}
