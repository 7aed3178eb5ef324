// Shows the section that the address names, as in "#compare?q=red+shoes".

import { fill, find, make } from "../dom.js";
import { compare } from "./compare.js";
import { judge } from "./judge.js";
import { models } from "./models.js";
import { overview } from "./overview.js";
import { keepingFocus, server } from "./parts.js";
import { rules } from "./rules.js";
import { skipped } from "./skipped.js";

const SECTIONS = new Map(Object.entries({ overview, compare, judge, models, rules, skipped }));
const titled = (name) => name[0].toUpperCase() + name.slice(1);

function show() {
  const [, asked, rest] = location.hash.match(/^#?([^?]*)\??(.*)/);
  const name = SECTIONS.has(asked) ? asked : "overview";
  document.title = `${titled(name)} – Clicksight console`;
  for (const link of find("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  keepingFocus(find("main"), () => fill(find("main"), SECTIONS.get(name)(Object.fromEntries(new URLSearchParams(rest)))));
  scrollTo(0, 0);
}

fill(find("nav"), [...SECTIONS.keys()].map((name) => make("a", { href: `#${name}` }, titled(name))));
find("#lock").onclick = () => {
  sessionStorage.removeItem(server.name);
  location.reload();
};
addEventListener("hashchange", show);
show();
