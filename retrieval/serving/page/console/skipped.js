// The pictures that the last run of `index` could not use.

import { counted, make } from "../dom.js";
import { card, heading, loaded, note, server, table } from "./parts.js";

function listing({ count, pictures }) {
  if (!count) return card("None", note("The last run of ", make("code", {}, "clicksight index"), " used every picture."));
  return card(
    counted(count, "picture"),
    note(count > pictures.length && `These are the first ${pictures.length.toLocaleString()}. `, "Mend or remove them, and run ", make("code", {}, "clicksight index"), " again."),
    table("Skipped pictures", ["Picture", "Why"], pictures.map(({ id, reason }) => [id, reason])),
  );
}

export const skipped = () => [heading("Skipped pictures"), loaded(async (signal) => listing(await server.get("admin/skipped", {}, signal)))];
