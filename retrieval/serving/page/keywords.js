// The panel that suggests keywords to someone who uploads a picture.

import { go, leave, state } from "./address.js";
import { Failure, Latest } from "./api.js";
import { button, counted, fill, find, make, sync } from "./dom.js";
import { picture, server } from "./shop.js";

const [dialog, form, status, line] = ["#keywords", "#item", "#keywords [role=status]", "#chosen input"].map(find);
const { title, text, language, picture: file } = form.elements;
const asking = new Latest();
const names = new Intl.DisplayNames(["en"], { type: "language" });
let [about, subject, suggested] = [null, null, []];
let choices = new Map(); // what was ticked or unticked by hand, for each language

const chosenIn = (code) => choices.get(code) ?? choices.set(code, new Map()).get(code);

function usualLanguage() {
  const liked = [localStorage.getItem("clicksight-language"), ...about.languages, ...navigator.languages.map((tag) => tag.split("-")[0])];
  return liked.find((code) => about.keyword_languages.includes(code)) ?? about.keyword_languages[0];
}

// `hit` is the item in the large view, if the panel was opened from there.
export function drawKeywords(known, hit) {
  about = known;
  const languages = about?.keyword_languages ?? [];
  find("#open-keywords").hidden = find("#keywords-for").hidden = !languages.length;
  sync(language, languages, String, (value) => make("option", { value }, /^[a-z]{2,3}$/.test(value) ? names.of(value) : value));
  const wanted = state.panel === "keywords" && languages.length > 0 && (!state.view || Boolean(hit));
  if (!wanted) dialog.close();
  if (wanted && !dialog.wanted) open(hit);
  dialog.wanted = wanted;
}

function open(hit) {
  if (hit?.item !== subject?.item) {
    form.reset();
    title.value = hit?.title ?? "";
    fill(find("#item .frame"), hit?.id && picture("thumbnails", hit.id, { alt: "The item's picture" }));
    startOver();
  }
  subject = hit;
  language.value = usualLanguage();
  file.parentElement.hidden = Boolean(hit);
  dialog.showModal();
  if (hit) suggest();
}

function startOver() {
  asking.stop();
  choices = new Map();
  show([], "");
}

function show(keywords, message, className = "faint") {
  suggested = keywords;
  Object.assign(status, { textContent: message, className });
  drawChips();
}

function drawChips() {
  const chosen = chosenIn(language.value);
  const kept = [...chosen].filter(([keyword, ticked]) => ticked && !suggested.some((own) => own.keyword === keyword));
  const all = [...kept.map(([keyword]) => ({ keyword })), ...suggested].map((own) => ({ ...own, ticked: chosen.get(own.keyword) ?? own.likely }));
  sync(find("#suggested"), all, ({ keyword }) => keyword, ({ keyword }) => button(keyword, null, { dir: "auto" })).forEach((chip, place) => {
    const { keyword, ticked, probability } = all[place];
    Object.assign(chip, { ariaPressed: String(ticked), title: probability ? `${Math.round(100 * probability)}% likely` : "" });
    chip.onclick = () => {
      chosen.set(keyword, !ticked);
      drawChips();
    };
  });
  line.value = all.filter(({ ticked }) => ticked).map(({ keyword }) => keyword).join(", ");
  find("#chosen").hidden = !all.length;
  Object.assign(find("#copy"), { disabled: !line.value, textContent: "Copy" });
}

// The server's own words are for a programmer.
function inPlainWords({ status: code, passing, message }) {
  if (passing) return "Keywords cannot be suggested just now. Please try again in a moment.";
  if (code === 413) return `That picture is too large. Choose a smaller one, under ${about.upload_bytes >> 20} MB.`;
  if (code === 404 && subject) return "This picture is no longer available.";
  if (message.startsWith("The picture")) return "That file is not a picture that can be read. Try a JPEG or a PNG.";
  return message.startsWith("The title is empty") ? "Write a title or choose a picture first." : "That could not be used. Try other words.";
}

function suggest() {
  const body = new FormData(form);
  if (!file.files.length) body.delete("picture");
  if (subject?.id) body.set("id", subject.id);
  Object.assign(status, { textContent: "Thinking…", className: "faint" });
  const work = async (signal) => {
    if (file.files[0]?.size > about.upload_bytes) throw new Failure("", 413);
    const { keywords, next_best } = await server.request("keywords", { method: "POST", body, signal });
    const all = [...keywords.map((own) => ({ ...own, likely: true })), ...next_best.map((own) => ({ ...own, likely: false }))];
    const found = keywords.length ? counted(keywords.length, "likely keyword") : "No sure keyword";
    show(all, `${found} in ${language.selectedOptions[0].text}. Tick those that fit.`);
  };
  asking.run(work, (failure) => show([], inPlainWords(failure), "error"));
}

form.onsubmit = (event) => {
  event.preventDefault();
  suggest();
};
language.onchange = () => {
  localStorage.setItem("clicksight-language", language.value);
  show([], "");
  if (title.value || text.value || file.files.length || subject) suggest();
};
file.onchange = () => {
  const [chosen] = file.files;
  const frame = find("#item .frame");
  URL.revokeObjectURL(frame.firstChild?.src);
  fill(frame, chosen && make("img", { alt: "Your picture", src: URL.createObjectURL(chosen), onerror: ({ target }) => target.remove() }));
  startOver();
  if (chosen) suggest();
};
line.onfocus = () => line.select();
find("#copy").onclick = async ({ target }) => {
  try {
    await navigator.clipboard.writeText(line.value);
    target.textContent = "Copied";
  } catch {
    line.focus(); // browsers offer the clipboard only over HTTPS
    status.textContent = "Press Ctrl+C or ⌘C to copy.";
  }
};
find("#open-keywords").onclick = find("#keywords-for").onclick = () => go({ panel: "keywords" });
dialog.onclose = () => dialog.open || leave("panel");
