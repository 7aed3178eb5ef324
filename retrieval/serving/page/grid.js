// The grid of thumbnails, and the large view.

import { recordClick, showPicture } from "./api.js";
import { find, make } from "./dom.js";

const grid = find("#grid");
const viewer = find("#viewer");
let hits = [];
let shown = 0;

const nearby = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearby.unobserve(target);
      showPicture(target, "thumbnails", target.dataset.id);
    }
  },
  { rootMargin: "600px" },
);

export const viewed = () => hits[shown];

export function clearGrid() {
  hits = [];
  nearby.disconnect();
  grid.replaceChildren();
}

export function addToGrid(found, search) {
  const present = new Set(hits.map((hit) => hit.id)); // a new generation may go live between two pages
  for (const hit of found.filter(({ id }) => !present.has(id))) {
    const place = hits.push({ ...hit, search }) - 1;
    const image = make("img", { alt: "", draggable: false, onerror: () => image.classList.add("lost") });
    image.onload = () => image.classList.toggle("small", Math.max(image.naturalWidth, image.naturalHeight) < 100);
    image.dataset.id = hit.id;
    const name = hit.title ?? hit.id;
    const parts = [make("span", { className: "frame" }, image), make("span", { className: "caption", dir: "auto" }, name)];
    const onclick = () => {
      recordClick(hits[place]);
      view(place);
    };
    grid.append(make("li", {}, make("button", { type: "button", title: name, onclick }, ...parts)));
    nearby.observe(image);
  }
}

export function focusTile(place) {
  grid.children[place]?.firstChild.focus();
}

// Stepping through the large view is not choosing, so it records nothing; acting on a picture does.
function view(place) {
  if (!hits[place]) return;
  const hit = hits[(shown = place)];
  const image = make("img", { alt: hit.title ?? hit.id });
  image.onload = () => (image.style.maxWidth = `${3 * image.naturalWidth}px`); // a small picture blurs beyond that
  viewer.querySelector(".stage img").replaceWith(image);
  showPicture(image, "pictures", hit.id);
  viewer.querySelector("h2").textContent = hit.title ?? hit.id;
  const { url, ...fields } = hit.fields;
  const facts = [["file", hit.id], ...Object.entries(fields)];
  viewer.querySelector("dl").replaceChildren(...facts.flatMap(([name, value]) => [make("dt", {}, name), make("dd", { dir: "auto" }, value)]));
  const safe = /^https?:\/\//i.test(url ?? "");
  Object.assign(find("#link"), { hidden: !safe, href: safe ? url : "" });
  find("#previous").disabled = !hits[place - 1];
  find("#next").disabled = !hits[place + 1];
  if (!viewer.open) viewer.showModal();
}

find("#previous").onclick = () => view(shown - 1);
find("#next").onclick = () => view(shown + 1);
find("#link").onclick = () => recordClick(viewed());
viewer.onclick = (event) => event.target === viewer && viewer.close();
viewer.onclose = () => find("dialog[open]") || focusTile(shown);

document.addEventListener("keydown", (event) => {
  const across = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  if (viewer.open && event.key.match(/Left|Right/)) {
    view(shown + step);
  } else if (grid.contains(event.target)) {
    const place = [...grid.children].indexOf(event.target.parentElement) + step;
    event.preventDefault();
    place < 0 ? find("#query").focus() : focusTile(place);
  }
});
