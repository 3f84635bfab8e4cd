// The filter's form, and the conditions that it has made.

import { button, h, icon, put } from "./dom.js";
import { about, ask, conditions, go } from "./state.js";

const SIGNS = { "==": "=", "!=": "≠", "!==": "≠", "<=": "≤", ">=": "≥" };
const EXACT = { "==": "is exactly", "!==": "is not exactly" };
const COMPARISONS = ["=", "!=", "<", "<=", ">", ">="];
/** By what a field is searched as. The first is the usual one. */
const OPERATORS = { number: COMPARISONS, text: ["contains", ...COMPARISONS, ...Object.keys(EXACT)], document: ["contains"] };

/** Those of documents. Finding them reads records, so it waits until the first page is there. */
let members = null;

const sign = (operator) => SIGNS[operator] ?? operator;
const searchable = () => [...about.fields, ...(members ?? [])].filter((field) => field.searched_as);
const searchedAs = (name) => searchable().find((field) => field.name === name)?.searched_as;

function setConditions(list) {
  const [field, op, is] = [0, 1, 2].map((part) => list.map((condition) => condition[part]));
  go({ field, op, is, at: null, sample: null });
}

function listed() {
  const { field, op, is } = conditions();
  return field.map((name, nth) => [name, op[nth] ?? "=", is[nth] ?? ""]);
}

function add(event) {
  event.preventDefault();
  setConditions([...listed(), [field.value, operator.value, value.value]]);
  value.value = "";
  value.blur();
}

export function setOptions(select, names, label = (name) => name) {
  const chosen = select.value;
  if (String([...select.options].map((it) => it.value)) === String(names)) return;
  put(select, names.map((name) => h("option", { value: name, selected: name === chosen }, label(name))));
}

function offerOperators() {
  const operators = OPERATORS[searchedAs(field.value)] ?? [];
  if (operators.length !== operator.options.length) setOptions(put(operator), operators, (it) => EXACT[it] ?? sign(it));
}

const field = h("select", { "aria-label": "Field to filter by", onchange: offerOperators });
const operator = h("select.operator", { "aria-label": "Comparison" });
const value = h("input", { "aria-label": "Value to filter by", placeholder: "value", autocomplete: "off" });

export const filter = {
  element: h("form.filter", { onsubmit: add }, icon("filter"), field, operator, value),
  focus: () => value.focus(),
  draw() {
    setOptions(field, searchable().map(({ name }) => name));
    offerOperators();
    this.element.hidden = field.options.length === 0;
  },
  async findMembers() {
    if (members) return;
    members = [];
    members = await ask("members");
    this.draw();
  },
};

/** As they are joined: the values that a field may equal by "or", and all else by "and". */
export function chips() {
  const [all, groups] = [listed(), []];
  const isEquality = ([, operator]) => sign(operator) === "=";
  for (const condition of all) {
    const group = groups.find(([first]) => first[0] === condition[0] && isEquality(first) && isEquality(condition));
    if (group) group.push(condition);
    else groups.push([condition]);
  }
  const one = (condition, nth) => [
    nth > 0 && h("span", "or "),
    h("b", condition[2] || '""'),
    button("close", "Remove this filter", () => setConditions(all.filter((other) => other !== condition))),
  ];
  const chip = (group, nth) => [nth > 0 && h("span.faint", "and"), h("span.chip", h("span", `${group[0][0]} ${sign(group[0][1])} `), group.map(one))];
  const isLoose = all.some(([name, operator]) => ["=", "!="].includes(operator) && searchedAs(name) === "text");
  return [groups.map(chip), isLoose && h("span.status", "ignoring white space")];
}
