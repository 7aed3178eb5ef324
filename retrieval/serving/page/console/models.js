// The models that are kept, what each gained, the experiment, and the ways back.

import { button, counted, make } from "../dom.js";
import { card, change, confirmed, heading, loaded, moment, note, number, server, table } from "./parts.js";

const ROLES = { candidate: "Candidate", live: "Live", previous: "Previous", earlier: "Earlier" };

export const modelName = ({ role, model, trained }) => `${ROLES[role]}: ${trained ? model.slice(0, 6) : "untrained"}`;

function gains({ trained, report: { reason, data, table: rows = [] } }) {
  if (!reason) return note(trained ? "It has no record of its training." : "The backbone alone, with nothing learned.");
  const gain = (by) => make("span", { className: by >= 0.0005 ? "up" : by <= -0.0005 ? "error" : "" }, `${by < 0 ? "−" : "+"}${Math.abs(by).toFixed(3)}`);
  const columns = ["Held-out nDCG", ...["Texts", "Untrained", "Before", "After", "Gain"].map((name) => [name, "number"])];
  const cells = (row) => [row.group, number(row.texts), ...[row.untrained, row.before, row.after].map((score) => score.toFixed(3)), gain(row.after - row.before)];
  return [
    make("p", {}, reason),
    rows.length > 0 && table("What it gained", columns, rows.map(cells)),
    note(`Trained on ${counted(data.clicks, "click")}, ${counted(data.queries, "query", "queries")} and ${counted(data.titles, "title")}.`),
  ];
}

function experimentCard(experiment, act) {
  if (!experiment) return card("Experiment", note("None has run. A candidate from ", make("code", {}, "clicksight train --no-publish"), " can be tried here on live traffic."));
  const { running, summary, started, votes, candidate, live, winner } = experiment;
  const stop = act(winner === "candidate" ? "Publish the winner" : "Stop", "Stop the experiment?", "A candidate that has won is published; otherwise the live model stays.", "admin/experiment/stop", {});
  const side = (name, credit) => {
    const share = make("span", { className: name === "Live" ? "part-rules" : "part-picture" });
    share.style.width = `${(100 * credit) / Math.max(candidate, live, 1)}%`;
    return [make("span", {}, name), make("div", { className: "bar" }, share), make("span", {}, number(credit))];
  };
  return make(
    "section",
    { className: "card" },
    make("div", { className: "heading" }, make("h2", {}, running ? "Experiment, running" : "Last experiment"), running && stop),
    make("p", {}, summary),
    make("div", { className: "tally" }, side("Candidate", candidate), side("Live", live)),
    note(`Started ${moment(1000 * started)}. Credit is in clicks, from ${counted(votes, "vote")}.`),
  );
}

function listing({ models, catalogs, experimenting }, reload) {
  const { generation } = models.find(({ role }) => role === "live");
  const act = (label, question, consequence, route, value) =>
    button(label, async ({ target }) => {
      if (!(await confirmed(question, consequence, label))) return;
      target.ariaDisabled = "true";
      await change(route, value, "Done. Every server follows within a second.");
      reload();
    });
  const actions = (model) => ({
    candidate: [
      !experimenting && act("Try on traffic", "Start an experiment?", "Users get both models' results in one list, and their choices decide.", "admin/experiment/start", { generation: model.generation }),
      act("Publish", "Publish this candidate?", "It answers every search from now on. You can roll it back.", "admin/publish", { generation: model.generation }),
    ],
    live: models.some(({ role }) => role === "previous") && act("Roll back", "Go back to the previous model?", "Today's catalogue stays. The live model is set aside.", "admin/rollback", { generation }),
  })[model.role];
  const one = (model) => {
    const title = make("h2", {}, make("span", { className: `badge ${model.role}` }, ROLES[model.role]), make("code", {}, model.model));
    const since = model.since && note(`${model.role === "candidate" ? "Trained" : "Went live"} ${moment(model.since)}`);
    return make("section", { className: "card" }, make("div", { className: "heading" }, make("div", {}, title, since), make("div", { className: "controls" }, actions(model))), gains(model));
  };
  const back = act("Roll back the catalogue", "Go back to the previous catalogue?", "Today's model stays.", "admin/rollback", { generation, catalog: true });
  return [
    loaded(async (signal) => experimentCard(await server.get("admin/experiment", {}, signal), act)), // it reads the journal, and may take longer
    ...models.map(one),
    card("Catalogue", note(catalogs > 1 ? `${counted(catalogs - 1, "earlier version is", "earlier versions are")} kept.` : "No earlier version is kept."), catalogs > 1 && back),
  ];
}

export function models() {
  const content = loaded(async (signal) => listing(await server.get("admin/models", {}, signal), () => content.reload()));
  content.classList.add("narrow");
  return [heading("Models"), content];
}
