// The page's one state, which the address mirrors. Controls call `go`, and everything is drawn from `state`.

import { parameters } from "./api.js";

const LAYERS = ["view", "panel"]; // what lies over the results: the large view of an item, and the Keywords panel
export const BLANK = { q: "", like: "", photo: "", where: [], sort: "", literal: false, collapse: false, view: "", panel: "" };

export let state = read();
let changed = () => {};
let saving;

// An address can only name a photo; the file stays here for as long as the page is open.
export const photos = new Map();

function read() {
  const address = new URLSearchParams(location.search);
  const value = (name, blank) => {
    if (Array.isArray(blank)) return [...new Set(address.getAll(name).filter(Boolean))];
    return blank === false ? address.has(name) && address.get(name) !== "false" : (address.get(name) ?? "");
  };
  return Object.fromEntries(Object.entries(BLANK).map(([name, blank]) => [name, value(name, blank)]));
}

// Equal for states that show the same results.
export const searchKey = (of = state) => parameters({ ...of, view: "", panel: "" });

// How far down this entry of the history was left.
export const place = () => ({ scroll: 0, loaded: 0, ...history.state });

export function savePlace() {
  clearTimeout(saving);
  if (document.querySelector("#results").ariaBusy === "true") return; // these are still another search's results
  history.replaceState({ ...history.state, scroll: scrollY, loaded: document.querySelectorAll(".tile").length }, "");
}

export function go(change, { replace = false } = {}) {
  const next = { ...state, ...change };
  const [address, sameSearch] = [parameters(next), searchKey(next) === searchKey()];
  const opened = LAYERS.find((layer) => next[layer] && !state[layer]);
  savePlace();
  const entry = sameSearch ? { ...history.state, ...(opened && { opened }) } : {};
  history[replace || address === parameters(state) ? "replaceState" : "pushState"](entry, "", address ? `?${address}` : "./");
  state = read();
  changed({ returned: false });
}

// Closing a layer is the same as going back, so Back never opens it again.
export function leave(layer) {
  if (state[layer]) history.state?.opened === layer ? history.back() : go({ [layer]: "" }, { replace: true });
}

export function follow(listener) {
  changed = listener;
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => {
    clearTimeout(saving);
    saving = setTimeout(savePlace, 200);
  });
  addEventListener("popstate", () => {
    clearTimeout(saving);
    state = read();
    changed({ returned: true });
  });
  changed({ returned: true });
}
