// The library of prototypes, and its curation.

import { get, post, prototypeUrl, slideLink, slideUrl } from "./api.js";
import { button, counted, dialog, fill, fixed, h, hint, notice, table, tell } from "./dom.js";
import { edits } from "./edits.js";
import { openPrototype } from "./prototype.js";

/** @type {[string, (fidelity: Fidelity) => string][]} */
const MEASURES = [
  ["R² of the scores", ({ r2 }) => fixed(r2, 3)],
  ["Examples in a typical explanation", ({ median_rs }) => fixed(median_rs, 1)],
  ["Candidates not covered", ({ uncovered }) => `${fixed(100 * uncovered, 1)}%`],
  ["Prototypes", ({ size }) => fixed(size)],
];
/** @type {Label[]} */
const LABELS = [null, "mitosis", "non-mitosis"];

/** @type {(prototype: Surveyed, picture: string, changed: () => void) => HTMLElement} */
function card(prototype, picture, changed) {
  const { id, supports, score, reach, uses, origin } = prototype;
  const labelNow = () => (edits.get().relabel.find(([other]) => other === id) ?? [id, prototype.label])[1];
  const options = LABELS.map((label) => h("option", { selected: label === labelNow() }, label ?? "unverified"));
  const choice = h("select", { "aria-label": "Label" }, options);
  const flag = h("div", { class: "flag" });
  const remove = button("Remove", () => update(() => edits.toggleRemoval(id)));
  const open = () => openPrototype(prototype, picture);
  const element = h(
    "li",
    { class: "prototype", "data-id": id },
    button(h("img", { src: picture, alt: id }), open, { class: "plain picture", title: "Show it in its slide" }),
    h("div", { class: "origin", title: id }, origin.image),
    h(
      "dl",
      {},
      [h("dt", {}, "Score"), h("dd", {}, fixed(score, 2))],
      [
        h("dt", { title: "The share of candidates alike enough for it to count" }, "Reach"),
        h("dd", {}, `${fixed(100 * reach)}%`),
      ],
      [h("dt", { title: "How many candidates' explanations list it" }, "Used"), h("dd", {}, `${fixed(uses)}×`)],
    ),
    flag,
    h("div", { class: "actions" }, choice, remove),
  );
  const show = () => {
    const isRemoved = edits.get().remove.includes(id);
    const conflicts = (labelNow() ?? prototype.decision) === (supports ? "non-mitosis" : "mitosis");
    const source = labelNow() ? `Labelled ${labelNow()}` : `${supports ? "Rejected" : "Accepted"} in review`;
    flag.textContent = `⚠ ${source}, yet it ${supports ? "supports" : "contradicts"}`;
    element.classList.toggle("removed", isRemoved);
    element.classList.toggle("conflict", conflicts);
    flag.hidden = !conflicts;
    remove.textContent = isRemoved ? "Keep" : "Remove";
  };
  /** @param {() => void} edit */
  const update = (edit) => {
    edit();
    show();
    changed();
  };
  choice.addEventListener("change", () => update(() => edits.relabel(prototype, LABELS[choice.selectedIndex])));
  show();
  return element;
}

/** @type {(promotion: [string, Point], changed: () => void) => HTMLElement} */
function promotedCard([slide, at], changed) {
  const withdraw = () => {
    edits.togglePromotion(slide, at);
    changed();
  };
  const picture = h("img", { src: slideUrl(slide, "picture", at), alt: `A figure of ${slide}` });
  return h(
    "li",
    { class: "prototype" },
    h("a", { class: "picture", href: slideLink(slide, at) }, picture),
    h("div", { class: "origin" }, slide),
    h("div", { class: "actions" }, button("Withdraw", withdraw)),
  );
}

/** @type {(comparison: Comparison, images: number, apply: () => Promise<void>) => void} */
function compare({ before, after, dropped, idle }, images, apply) {
  const confirm = async () => {
    use.disabled = true;
    await apply().finally(() => box.close());
  };
  const use = button("Use this library", confirm, { class: "primary" });
  const rows = MEASURES.map(([name, value]) => [name, value(before), h("b", {}, value(after))]);
  const box = dialog(
    "Fidelity before and after",
    table(["", "Before", "After"], rows, { id: "comparison" }),
    dropped.length > 0 && hint(`The refit no longer needs ${counted(dropped.length, "unverified prototype")}.`),
    idle.length > 0 && notice(`The refit has no use for these, so they stay without weight: ${idle.join("; ")}`),
    hint(`This explains ${counted(images, "slide")} again. Scores, counts and decisions stay as they are.`),
    h(
      "div",
      { class: "actions" },
      button("Cancel", () => box.close()),
      use,
    ),
  );
}

/**
 * @param {HTMLElement} page
 * @param {string | null} wanted The slide whose library it is to be.
 */
export async function showLibrary(page, wanted) {
  document.title = "Library · whyslide";
  fill(page, h("div", { class: "empty" }, hint("Measuring the library…")));
  /** @type {{ slide: string, survey: Survey } | Missing} */
  const answer = await get(`api/library${wanted ? `?slide=${encodeURIComponent(wanted)}` : ""}`);
  if ("missing" in answer) {
    fill(page, h("div", { class: "empty" }, h("h1", {}, "No library yet"), h("p", {}, answer.missing)));
    return;
  }
  const [{ slide, survey }, pending, promoted] = [answer, h("div", { class: "pending" }), h("section")];
  const { library, images, fidelity, prototypes } = survey;
  edits.limitTo(prototypes);
  /** @type {(apply: boolean) => Promise<Comparison>} */
  const refit = (apply) => post("api/library", { slide, library, edits: edits.get(), apply });
  const reload = () => {
    edits.clear();
    return showLibrary(page, wanted);
  };
  const apply = async () => {
    await refit(true);
    tell("The slides are now explained by the new library.");
    await reload();
  };
  const preview = async () => {
    fill(pending, h("b", {}, "Refitting…"));
    compare(await refit(false).finally(changed), images, apply);
  };
  function changed() {
    const [count, { promote }] = [edits.count(), edits.get()];
    pending.hidden = count === 0;
    const words = h("b", {}, `${counted(count, "change")}, not yet applied`);
    fill(pending, words, button("Discard", reload), button("Refit…", preview, { class: "primary" }));
    const cards = promote.map((promotion) => promotedCard(promotion, changed));
    fill(promoted, cards.length > 0 && [h("h2", {}, "To be promoted"), h("ul", { class: "prototypes" }, cards)]);
  }

  /** @type {(title: string, supports: boolean) => HTMLElement} */
  const group = (title, supports) => {
    const own = [...prototypes.entries()].filter(([, one]) => one.supports === supports);
    own.sort(([, a], [, b]) => Number(b.conflict) - Number(a.conflict) || b.uses - a.uses);
    const cards = own.map(([index, one]) => card(one, prototypeUrl(slide, library, index), changed));
    const heading = h("h2", { class: supports ? "for" : "against" }, `${title} (${own.length})`);
    return h("section", {}, heading, h("ul", { class: "prototypes" }, cards));
  };
  const conflicts = prototypes.filter((one) => one.conflict).length;
  const basis = `Measured on ${counted(fidelity.candidates, "candidate")} in ${counted(images, "slide")}.`;
  const facts = MEASURES.map(([name, value]) => h("li", {}, h("b", {}, value(fidelity)), name));
  changed();
  const sheet = h(
    "div",
    { class: "sheet" },
    h("h1", {}, "Library"),
    hint(
      `The real cells by which scores are explained. ${basis} To add one, decide a figure in a slide and promote it.`,
    ),
    h("ul", { class: "facts" }, facts),
    conflicts > 0 &&
      notice(
        `${counted(conflicts, "prototype has", "prototypes have")} a label or a review that contradicts the model. These come first.`,
      ),
    promoted,
    group("+ Supporting", true),
    group("− Contradicting", false),
  );
  fill(page, sheet, pending);
}
