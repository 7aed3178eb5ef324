// What the search page asks of the server besides results: pictures, and that clicks be recorded.

import { Client, parameters, pictureAddress } from "./api.js";
import { make } from "./dom.js";

const TRIES = 3;
export const server = new Client("clicksight-key", 30);

// Lets training give each visitor one vote. It is random, lasts as long as the tab, and is stored hashed.
export const user = sessionStorage.getItem("clicksight-user") ?? crypto.getRandomValues(new Uint32Array(3)).join("-");
sessionStorage.setItem("clicksight-user", user);

const recorded = new Set();
const unsent = [];

// A hit carries the id of the search that showed it.
export function recordClick({ search, item }) {
  if (!search || recorded.has(search + item)) return;
  recorded.add(search + item);
  send({ search_id: search, item });
}

function send(click) {
  server.post("clicks", click, { keepalive: true }).catch((failure) => failure.passing && unsent.push(click));
}

// One that fails is marked, and tells the page, which finds out whether it was removed or the server is down.
export function picture(route, id, properties = {}) {
  const image = make("img", { alt: "", draggable: false, ...properties });
  image.dataset.id = id;
  image.tries = 0;
  image.addEventListener("load", () => image.classList.remove("lost"));
  image.addEventListener("error", () => {
    image.classList.add("lost");
    if (++image.tries < TRIES) dispatchEvent(new Event("picturelost"));
  });
  image.src = pictureAddress(route, id) + (server.key && `?${parameters({ key: server.key })}`);
  return image;
}

// Once the server has answered, tries again what has failed.
export function catchUp(afterOutage) {
  unsent.splice(0).forEach(send);
  for (const image of document.querySelectorAll("img.lost")) {
    if (afterOutage) image.tries = 0;
    if (image.tries < TRIES && image.complete) image.setAttribute("src", image.getAttribute("src"));
  }
}
