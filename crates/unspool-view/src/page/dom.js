// Elements and figures as text. Nothing here or elsewhere parses markup, so the data stays text.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.entries(value).forEach((it) => element.style.setProperty(...it));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** Replaces the children. Lists are flattened, and null and false are left out. */
export function put(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

/** `h("a.tile.wide", {href}, "text")`. The attributes can be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, rest);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

const ICONS = {
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  back: "M7 3.5 2.5 8 7 12.5M3 8h10.5",
  random: "M2 4.5h2l6 7h4M2 11.5h2l6-7h4M12 2.5l2 2-2 2M12 9.5l2 2-2 2",
  filter: "M2.5 4h11M4.5 8h7M6.5 12h3",
  marks: "M2.5 5.5v-3h3M10.5 2.5h3v3M13.5 10.5v3h-3M5.5 13.5h-3v-3M8 7.5v1",
  download: "M8 2.5v8M4.5 7.5 8 11l3.5-3.5M3 13.5h10",
  close: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a5.75 5.75 0 1 0 7 7",
  keys: "M1.5 4h13v8h-13zM4.5 6.5h.1M8 6.5h.1M11.5 6.5h.1M5 9.5h6",
  warning: "M8 2.5l6 10.5H2zM8 6.5v3M8 11.2v.1",
  play: "M5 3.5v9L12.5 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

/** With `text` it shows that beside the icon, where there is room. */
export function button(name, label, onclick, text = false) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick };
  return h(text ? "button" : "button.plain", attributes, icon(name), text && h("span.roomy", label));
}

const sentence = (text) => (/^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text);
export const errorBox = (message) => h("p.error", icon("warning"), h("span", sentence(message)));
export const empty = (title, text) => h("div.empty", h("h2", title), text && h("p", text));

/** A field's name, with the part that it shares with its neighbours faint. */
export function fieldName(name) {
  const cut = name.lastIndexOf("/") + 1;
  return h("span.name", cut > 0 && h("span.faint", name.slice(0, cut)), name.slice(cut));
}

export const fieldType = ({ dtype, shape, encoding }) =>
  h("span.type", [dtype, shape !== "()" && shape, encoding].filter(Boolean).join(" "));

export const grouped = (count) => count.toLocaleString("en-US");
export const counted = (count, noun, plural = `${noun}s`) => `${grouped(count)} ${count === 1 ? noun : plural}`;

export function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${" kMGTP"[power]}B` : counted(bytes, "byte");
}

/** With the digits that tell numbers within `span` of each other apart. With no span it has all. */
export function precise(number, span) {
  if (number == null) return "NaN";
  if (Number.isSafeInteger(number)) return String(number);
  const reach = Math.abs(number);
  const isExact = (digits) => [Number, Math.fround].some((read) => read(number.toPrecision(digits)) === number);
  const most = span > 0 ? Math.max(4, Math.ceil(Math.log10(reach / span)) + 3) : 17;
  let digits = 1;
  while (digits < Math.min(most, 17) && !isExact(digits)) digits++;
  return reach >= 10 ** Math.max(digits, 6) || reach < 1e-4 ? number.toExponential(digits - 1) : String(Number(number.toPrecision(digits)));
}

/** Never rounds a few to none, or most to all. */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

/** Token by token, since parsing would round large integers. */
export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.max(depth, 0))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\[[^[\]{}"]*\]|\{\}|[[{]| ?[\]}]| ?[,:] ?/g, (spaced) => {
    const token = spaced.trim();
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    if (token[0] === ",") return `,${line()}`;
    return token[0] === ":" ? ": " : token;
  });
}

/** Calls `show` once any of the elements comes into view. */
export function whenSeen(elements, show) {
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    show();
  });
  elements.forEach((element) => watcher.observe(element));
}
