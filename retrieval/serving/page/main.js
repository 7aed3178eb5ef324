// The search itself. The address holds all of it but an uploaded picture, so it can be shared and gone back to.

import { recordClick, request, showBlob, showPicture, user } from "./api.js";
import { find, make } from "./dom.js";
import { drawFilters, isRange } from "./filters.js";
import { addToGrid, clearGrid, focusTile, viewed } from "./grid.js";
import { offerKeywords, openKeywords } from "./keywords.js";

const PAGE = 48;
const query = find("#query");
const more = find("#more");
const wide = matchMedia("(min-width: 721px)");
let about = null;
let upload = null;
let offset = 0;
let running = null;

function asked() {
  const address = new URLSearchParams(location.search);
  return { q: address.get("q") ?? "", like: address.get("like") ?? "", where: address.getAll("where"), collapse: address.has("collapse") };
}

function parameters(values) {
  return new URLSearchParams(Object.entries(values).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one])));
}

function go(change) {
  const address = String(parameters({ ...asked(), q: query.value.trim(), ...change }));
  history[`?${address}` === (location.search || "?") ? "replaceState" : "pushState"](null, "", address ? `?${address}` : "./");
  search();
}

function refilter(dropped, added) {
  go({ where: [...asked().where.filter((condition) => !dropped(condition)), added] });
}

function notice(className, ...parts) {
  Object.assign(find("#notice"), { className }).replaceChildren(...parts);
}

const action = (label, onclick) => make("button", { type: "button", onclick }, label);

async function search() {
  const { q, like, collapse } = asked();
  query.value = q;
  document.title = q ? `${q} – Clicksight` : "Clicksight";
  find("#collapse").checked = collapse;
  find("#like").hidden = !(like || upload);
  if (upload) showBlob(find("#like img"), upload);
  offset = 0;
  await load();
  if (like) showPicture(find("#like img"), "thumbnails", like);
}

async function load() {
  running?.abort();
  const { signal } = (running = new AbortController());
  find("#grid").ariaBusy = String(!offset);
  more.hidden = true;
  try {
    if (!about) {
      about = await (await request("about", { signal })).json();
      offerKeywords(about.keyword_languages);
    }
    const { q, like } = asked();
    find("#filters").hidden = !(q || like || upload);
    q || like || upload ? show(await ask(signal)) : welcome();
  } catch (error) {
    if (signal.aborted) return;
    if (!offset) clearGrid();
    notice("error", error.message, action("Try again", load));
    if (about && !offset) drawFilters(about.fields, {}, asked().where, refilter);
  }
  find("#grid").ariaBusy = "false";
}

async function ask(signal) {
  if (upload?.size > about.upload_bytes) throw new Error(`That picture is larger than ${about.upload_bytes >> 20} MB.`);
  const counts = offset ? [] : about.fields.filter((field) => !isRange(field)).map((field) => field.name);
  const address = `search?${parameters({ ...asked(), k: PAGE, offset, counts, user })}`;
  const posting = upload && { method: "POST", body: upload, headers: { "Content-Type": "application/octet-stream" } };
  return (await request(address, { signal, ...posting })).json();
}

function welcome() {
  clearGrid();
  notice("", `Search ${about.pictures.toLocaleString()} pictures in your own words and language, or drop a picture here.`);
  addToGrid(about.examples, null);
}

function show(answer) {
  if (!offset) {
    clearGrid();
    scrollTo(0, 0);
    drawFilters(about.fields, answer.counts, asked().where, refilter);
  }
  const warnings = [
    answer.weak && "Nothing matches well. These are the nearest pictures.",
    answer.truncated && "Only the start of this long query was read.",
  ].filter(Boolean);
  if (!offset && !answer.hits.length) notice("empty", "No picture passes these filters.", action("Clear filters", () => go({ where: [] })));
  else notice(warnings.length ? "warning" : "", ...(warnings.length ? [warnings.join(" ")] : []));
  addToGrid(answer.hits, answer.search_id);
  offset += answer.hits.length;
  more.hidden = !answer.more;
}

function searchBy(file, change = {}) {
  upload = file;
  go({ like: "", ...change });
}

find("#search").onsubmit = (event) => {
  event.preventDefault();
  if (!wide.matches) query.blur(); // puts the keyboard away
  go({});
};
find("#choose").onclick = () => find("#file").click();
find("#file").onchange = ({ target }) => {
  if (target.files.length) searchBy(target.files[0], { q: "" });
  target.value = "";
};
find("#like button").onclick = () => searchBy(null);
find("#collapse").onchange = ({ target }) => go({ collapse: target.checked });
find("#clear").onclick = () => go({ where: [] });
find("#similar").onclick = () => {
  recordClick(viewed());
  find("#viewer").close();
  searchBy(null, { q: "", like: viewed().id });
};
find("#open-keywords").onclick = () => openKeywords(null);
find("#keywords-for").onclick = () => {
  find("#viewer").close();
  openKeywords(viewed());
};

more.onclick = load;
new IntersectionObserver(([entry]) => entry.isIntersecting && scrollY && !more.hidden && load(), { rootMargin: "300px" }).observe(more);

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, textarea") && !find("dialog[open]")) query.select();
  else if (event.key === "ArrowDown" && event.target === query && !event.isComposing) focusTile(0);
  else return;
  event.preventDefault();
});

const hasFile = (event) => event.dataTransfer.types.includes("Files") && !find("dialog[open]");
document.addEventListener("dragover", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  find("#drop").hidden = false;
});
document.addEventListener("dragleave", (event) => event.relatedTarget || (find("#drop").hidden = true));
document.addEventListener("drop", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  find("#drop").hidden = true;
  searchBy(event.dataTransfer.files[0], { q: "" });
});
document.addEventListener("paste", ({ clipboardData }) => {
  if (clipboardData.files.length && !find("dialog[open]")) searchBy(clipboardData.files[0], { q: "" });
});

addEventListener("popstate", () => {
  upload = null;
  find("#viewer").close();
  search();
});
(wide.onchange = () => (find("#filters").open = wide.matches))();
search();
