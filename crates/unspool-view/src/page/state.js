// The address is the page's whole state. The server is asked from here too.

/** What is open, as the server last described it. */
export const about = {};

export const param = (name) => new URLSearchParams(location.search).get(name);

export function whole(name) {
  const text = param(name);
  return /^\d{1,15}$/.test(text) ? Number(text) : null;
}

export function conditions() {
  const query = new URLSearchParams(location.search);
  return { field: query.getAll("field"), op: query.getAll("op"), is: query.getAll("is") };
}

function changed(query, changes) {
  for (const [name, value] of Object.entries(changes)) {
    query.delete(name);
    for (const item of [value ?? []].flat()) query.append(name, item);
  }
  return query.size ? `?${query}` : "";
}

/** The address with these changes. Null takes a name out. */
export const link = (changes) => `/${changed(new URLSearchParams(location.search), changes)}`;
export const api = (path, query = {}) => `/api/${path}${changed(new URLSearchParams(), { split: param("split"), ...query })}`;

/** In the history, so that a reload and the way back find the place again. */
export const keepScroll = () => history.replaceState({ scroll: scrollY }, "");

export function visit(address, replace = false) {
  const isSame = new URL(address, location).href === location.href;
  keepScroll();
  if (replace || isSame) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("popstate"));
}

export const go = (changes, replace) => visit(link(changes), replace);
export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Asks again for as long as the answer needs the index, and tells `onWait` so. */
export async function request(path, query, signal, onWait) {
  for (;;) {
    const response = await fetch(api(path, query), { signal }).catch(() => {
      signal?.throwIfAborted();
      throw new Error("unspool view is not running any more. Start it again, and use the address that it prints");
    });
    if (response.status === 200) return response;
    const { error } = await response.json();
    signal?.throwIfAborted();
    if (response.status !== 202) throw new Error(error);
    onWait?.();
    await sleep(200);
  }
}

export async function ask(path, query, signal, onWait) {
  const answer = await (await request(path, query, signal, onWait)).json();
  signal?.throwIfAborted();
  return answer;
}
