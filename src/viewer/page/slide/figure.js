// The selected figure: the decision on it, and why the model scored it so.

import { get, libraryLink, pictureUrl, prototypeUrl, slideUrl } from "../api.js";
import { button, fill, fixed, h, hint, notice, reason, sentence, svg } from "../dom.js";
import { edits } from "../edits.js";
import { openPrototype } from "../prototype.js";
import { STATES } from "./gallery.js";

/** @typedef {import("./session.js").Session} Session */

/** The side of a figure's picture in microns, as in the results. */
const PICTURE = 25.76;
/** In milliseconds. A fade map takes many passes, so a figure that is only stepped over gets none. */
const DWELL = 250;
/** A change of the logit smaller than this is never drawn at full strength. */
const FAINT = 0.2;

/** Fade maps are asked for one at a time. A slow model's would otherwise take all of the browser's connections. */
let lastFade = Promise.resolve();

/** @type {(fade: FadeMap, picture: string) => SVGElement} */
function fadePicture({ columns, extent, support }, picture) {
  const [side, strongest] = [(columns * PICTURE) / extent, Math.max(FAINT, ...support.map(Math.abs))];
  const patches = support.map((value, index) =>
    svg("rect", {
      x: index % columns,
      y: Math.floor(index / columns),
      width: 1,
      height: 1,
      fill: value > 0 ? "#0072ff" : "#ff8000",
      opacity: (0.75 * Math.abs(value)) / strongest,
    }),
  );
  const corner = (columns - side) / 2;
  const image = svg("image", { href: picture, x: corner, y: corner, width: side, height: side });
  return svg(
    "svg",
    { viewBox: `${corner} ${corner} ${side} ${side}`, role: "img", "aria-label": "Fade map" },
    image,
    patches,
  );
}

/** @type {(slide: string, explanation: Explanation) => import("../dom.js").Child[]} */
function examplesOf(slide, { card, origins, library }) {
  /** @type {(title: string, sign: number) => HTMLElement | false} */
  const group = (title, sign) => {
    const items = card.examples.flatMap((example, place) => {
      if (Math.sign(example.weight) !== sign) return [];
      const picture = prototypeUrl(slide, library, example.prototype);
      const open = () => openPrototype({ ...example, origin: origins[place] }, picture);
      const details = `${example.id}: weight ${example.weight.toPrecision(3)}, score ${fixed(example.score, 2)}`;
      return h(
        "li",
        {},
        button(h("img", { src: picture, alt: example.id }), open, { class: "plain picture", title: details }),
        h("span", { class: "weight" }, h("i", { style: `width: ${100 * example.share}%` })),
        h("b", {}, `${sign > 0 ? "+" : "−"}${fixed(100 * example.share)}%`),
        h("span", { class: "hint" }, example.label ?? "unverified"),
      );
    });
    return (
      items.length > 0 &&
      h("div", { class: sign > 0 ? "for" : "against" }, h("h3", {}, title), h("ul", { class: "examples" }, items))
    );
  };
  const advice =
    card.examples.length > 0 && hint("Each with its share of the weight. Click one to see it in its slide.");
  return [
    card.doubt && notice(card.doubt),
    group("Supporting examples", 1),
    group("Contradicting examples", -1),
    advice,
  ];
}

/** @type {(name: string, score: number, threshold: number) => HTMLElement} */
const scoreLine = (name, score, threshold) =>
  h(
    "div",
    { class: "score" },
    h("span", {}, name),
    h(
      "span",
      { class: "track" },
      h("i", { style: `width: ${100 * score}%` }),
      h("u", { style: `left: ${100 * threshold}%` }),
    ),
    h("b", {}, fixed(score, 2)),
  );

/** @type {(session: Session, cell: Cell) => { element: HTMLElement, update: () => void }} */
function figureCard(session, cell) {
  const [{ name }, at, picture] = [session.about, { x: cell.x, y: cell.y }, pictureUrl(session.about, cell)];
  const [badge, signed, scores, examples] = [h("span"), hint(), h("div"), h("div", { id: "examples" })];
  const [fade, fadeWords] = [h("div", { class: "fade" }), h("figcaption", {}, "Fade map")];
  const note = h("input", {
    id: "note",
    placeholder: "Note (N)",
    "aria-label": "Note",
    maxlength: 2000,
    autocomplete: "off",
  });
  const saveNote = () => session.change({ change: "note", at, text: note.value });
  // Leaving the field saves it, and gives the keys back to the review.
  note.addEventListener("keydown", ({ key }) => ["Enter", "Escape"].includes(key) && note.blur());
  /** @type {(label: string, key: string, decision: Label) => HTMLElement} */
  const choice = (label, key, decision) =>
    button([label, h("kbd", {}, key)], () => session.decide(decision), { class: label.toLowerCase() });
  const [accept, reject, promotion] = [
    choice("Accept", "A", "mitosis"),
    choice("Reject", "R", "non-mitosis"),
    h("div", { class: "links" }),
  ];
  /** @type {Why | null} */
  let why = null;
  let [asked, askedAt] = [0, ""];

  function draw() {
    const [state, { threshold }] = [session.stateOf(cell), session.shown.tally];
    const [isSaving, isDecided] = [session.isSaving(cell), "ar".includes(state)];
    badge.className = `badge ${isSaving ? "" : state}`;
    badge.textContent = isSaving ? "saving…" : STATES[state];
    accept.ariaPressed = String(state === "a");
    reject.ariaPressed = String(state === "r");
    const card = why && "card" in why.explanation ? why.explanation.card : null;
    const { estimate = null, atypical = null } = card ?? {};
    fill(
      scores,
      cell.score !== null && scoreLine("Model's score", cell.score, threshold),
      estimate !== null && scoreLine("From examples", estimate, threshold),
      atypical !== null && hint(`If it is a mitosis, the chance that it is atypical is ${fixed(100 * atypical, 0)}%.`),
    );
    const { who, when } = why?.mark ?? {};
    const time = when && new Date(when).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    signed.textContent = isDecided && who ? `${STATES[state]} by ${who}, ${time}` : "";
    const isPromoted = edits.promotes(name, at);
    const toggle = () => {
      edits.togglePromotion(name, at);
      draw();
    };
    fill(
      promotion,
      isDecided && button("Take back", () => session.decide(null), { class: "link" }),
      isDecided && button(isPromoted ? "Do not promote" : "Promote to the library", toggle, { class: "link" }),
      isDecided && isPromoted && h("a", { href: libraryLink(name) }, "Refit…"),
    );
  }

  async function ask() {
    const turn = ++asked;
    /** @type {Why} */
    const answer = await get(slideUrl(name, "why", at));
    if (turn !== asked) return;
    const { explanation, mark } = answer;
    if (JSON.stringify(explanation) !== JSON.stringify(why?.explanation)) {
      fill(examples, "missing" in explanation ? hint(explanation.missing) : examplesOf(name, explanation));
    }
    if (document.activeElement !== note) note.value = mark?.note ?? "";
    why = answer;
    draw();
  }

  async function showFade() {
    if (session.selected !== cell) return;
    /** @type {FadeMap | Missing} */
    const map = await get(slideUrl(name, "fade", at)).catch((error) => ({ missing: reason(error) }));
    fill(fade, "missing" in map ? hint(sentence(map.missing)) : fadePicture(map, picture));
    if (!("missing" in map))
      fill(fadeWords, "Fade map: ", h("b", { class: "for" }, "for"), ", ", h("b", { class: "against" }, "against"));
  }
  setTimeout(() => {
    lastFade = lastFade.then(showFade);
  }, DWELL);

  const meaning = "Fading a blue part lowers the score, and fading an orange part raises it";
  const element = h(
    "div",
    { id: "figure", "data-x": cell.x, "data-y": cell.y },
    h("div", { class: "title" }, h("h2", {}, cell.score === null ? "Added figure" : `Figure ${cell.index + 1}`), badge),
    h(
      "div",
      { class: "pictures" },
      h(
        "figure",
        {},
        h("img", { src: picture, alt: "" }),
        h("figcaption", {}, `x ${fixed(cell.x)}, y ${fixed(cell.y)}`),
      ),
      h("figure", { title: meaning }, fade, fadeWords),
    ),
    h("div", { class: "choices" }, accept, reject),
    scores,
    examples,
    h("div", { class: "record", onchange: saveNote }, note, signed, promotion),
  );
  const update = () => {
    draw();
    // The slider changes the counts many times a second, and nothing on disk.
    if (askedAt !== session.shown.revision) ask().catch((error) => fill(examples, hint(sentence(reason(error)))));
    askedAt = session.shown.revision;
  };
  return { element, update };
}

/** @type {(session: Session, panel: HTMLElement) => void} */
export function followFigure(session, panel) {
  let update = () => {};
  const show = () => {
    const card = session.selected && figureCard(session, session.selected);
    const advice = session.queue.length > 0 ? "Pick a figure." : "There is no candidate here. Add any missed mitosis.";
    fill(panel, card ? card.element : hint(advice));
    update = card?.update ?? (() => {});
    update();
  };
  session.on(["selection"], show);
  session.on(["counts", "saving"], () => session.selected && update());
  show();
}
