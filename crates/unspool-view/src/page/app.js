// The frame around the views: the title, the tabs, the theme, the keys and the index's progress.

import { button, counted, h, icon, percent, put, size } from "./dom.js";
import { fields } from "./fields.js";
import { grid } from "./grid.js";
import { packTabs } from "./pack.js";
import { record } from "./record.js";
import { about, ask, go, keepScroll, link, param, sleep, visit, whole } from "./state.js";

const byId = (id) => document.getElementById(id);
let [tabs, view, work] = [[], null, new AbortController()];

function report(message) {
  put(byId("alert"), icon("warning"), h("span", message)).hidden = false;
}

function drawTitle() {
  const isIndexing = about.fields != null && about.count == null && !about.error;
  const facts = [
    about.format,
    about.files > 1 && counted(about.files, "file"),
    about.size != null && size(about.size),
    about.count != null && counted(about.count, "record"),
    isIndexing && `indexing, ${percent(about.indexed)}`,
  ];
  document.title = `${about.name} · unspool`;
  put(byId("name"), about.name);
  put(byId("facts"), facts.filter(Boolean).join(" · "));
  Object.assign(byId("indexing"), { hidden: !isIndexing, value: about.indexed ?? 0 });
  if (about.error) report(`No index could be built, so only the first records can be shown. ${about.error}`);
  else if (about.skipped) report(`${counted(about.skipped, "error")} so far; unspool verify lists all. ${about.first_skipped.join(" · ")}`);
}

/** Scrolls to where the user was, or to the top. Called again as a view grows, it goes on unless the user has moved. */
function arrival() {
  const wanted = history.state?.scroll ?? 0;
  let reached = null;
  return () => {
    if (reached != null && reached !== scrollY) return;
    scrollTo(0, wanted);
    reached = scrollY;
  };
}

/** Another split is other data, so the page starts over. */
function offerSplits(names) {
  const chosen = param("split") ?? names[0];
  const options = names.map((name) => h("option", { value: name, selected: name === chosen }, name));
  const select = Object.assign(put(byId("split"), options), { hidden: names.length === 0 });
  select.onchange = () => location.assign(link({ split: select.value, at: null, record: null, sample: null, show: null }));
  if (param("split")) byId("home").search = new URLSearchParams({ split: chosen });
}

async function show() {
  work.abort();
  const { signal } = (work = new AbortController());
  const [chosen, , tabView] = tabs.find(([name]) => name === param("tab")) ?? tabs[0];
  const tab = ([name, title], nth) => {
    const href = link({ tab: nth ? name : null, record: null, find: null });
    return h("a", { href, "aria-current": name === chosen && "page" }, title);
  };
  put(byId("tabs"), tabs.map(tab));
  const wanted = tabView === grid && whole("record") != null ? record : tabView;
  const isNew = wanted !== view;
  if (isNew) put(byId("main"), (view = wanted).element);
  const marks = param("marks") !== "0";
  document.body.classList.toggle("bare", !marks);
  document.querySelectorAll(".marks-switch").forEach((it) => (it.ariaPressed = marks));
  try {
    const arrive = arrival();
    await view.show(signal, isNew, arrive);
    if (isNew) arrive();
  } catch (error) {
    if (!signal.aborted) report(error.message);
  }
}

function switchTheme() {
  const scheme = document.documentElement.style.colorScheme;
  const isDark = scheme ? scheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = document.documentElement.style.colorScheme = isDark ? "light" : "dark";
}

const KEYS = {
  t: switchTheme,
  "?": () => byId("keys").showModal(),
  b: () => go({ marks: param("marks") === "0" ? null : 0 }, true),
  f: () => about.fields && go({ tab: param("tab") ? null : "fields", record: null }),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").open) return;
  if (event.target.matches("input, select, audio")) {
    if (event.key === "Escape") return event.target.blur();
    if (event.target.type !== "range" || event.key.length > 1) return;
  }
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = view?.keys[key] ?? KEYS[key];
  if (action) event.preventDefault(), action();
});

addEventListener("click", (event) => {
  if (event.target === byId("keys")) byId("keys").close();
  const address = event.target.closest("a[href]")?.href;
  if (address && !(event.ctrlKey || event.metaKey || event.shiftKey)) event.preventDefault(), visit(address);
});

let scrolling = null;
addEventListener("scroll", () => (clearTimeout(scrolling), (scrolling = setTimeout(keepScroll, 300))));
addEventListener("beforeunload", keepScroll);
addEventListener("unhandledrejection", (event) => (event.preventDefault(), report(event.reason.message)));

history.scrollRestoration = "manual";
document.documentElement.style.colorScheme = localStorage.theme ?? "";
put(byId("tools"), button("keys", "Keys", KEYS["?"]), button("theme", "Light or dark", switchTheme));
try {
  ask("splits").then(offerSplits);
  Object.assign(about, await ask("about"));
  tabs = about.tensors ? packTabs() : [["records", "Records", grid], ["fields", "Fields", fields]];
  addEventListener("popstate", show);
  drawTitle();
  // Asking again starts the index, which would slow the first page down.
  await Promise.race([show(), sleep(1000)]);
  while (about.fields && about.count == null && !about.error) {
    await sleep(200);
    const before = JSON.stringify(about.fields);
    Object.assign(about, await ask("about"));
    drawTitle();
    // All records may have more fields than the sample did.
    if (before !== JSON.stringify(about.fields)) visit(location.href);
    else view.refresh?.();
  }
} catch (error) {
  report(error.message);
}
