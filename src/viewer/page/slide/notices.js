// What the reviewer must be told, above the slide.

import { post, slideUrl } from "../api.js";
import { button, counted, fill, h, sentence, tell } from "../dom.js";
import { outlineOf } from "./session.js";

/** @typedef {import("./session.js").Session} Session */
/** @typedef {import("./stage.js").Stage} Stage */
/** @typedef {import("../dom.js").Child} Child */

/** @type {(about: About, reload: () => void) => HTMLElement} */
function missingSlide({ name, identity, last_seen, unreadable, has_mitoses }, reload) {
  const path = h("input", {
    required: true,
    "aria-label": "Where the slide is now",
    placeholder: "Its path, or its folder's",
  });
  /** @param {SubmitEvent} event */
  const point = async (event) => {
    event.preventDefault();
    /** @type {{ others: number }} */
    const { others } = await post(slideUrl(name, "location"), path.value);
    if (others > 0) tell(`${counted(others, "other missing slide was", "other missing slides were")} found there too.`);
    reload();
  };
  const problem = unreadable
    ? [h("b", {}, "The slide cannot be read. "), sentence(unreadable)]
    : [h("b", {}, `${identity.image} has moved or changed. `), "It was at ", h("code", {}, last_seen), "."];
  const meanwhile = has_mitoses && " Until it is found, you see only the pictures kept with the results.";
  const form = h("form", { onsubmit: point }, path, h("button", { class: "primary" }, "Use this slide"));
  return h("div", { class: "notice", id: "missing" }, h("span", {}, problem, meanwhile), form);
}

/** @param {About} about */
function staleCount({ name, stale }) {
  const redo = () => post("api/redo", [name]).then(() => location.assign("#/"));
  return banner("stale", [h("b", {}, "This count is stale. "), sentence(stale ?? "")], button("Detect again", redo));
}

/** @type {(about: About, reload: () => void) => Child[]} */
export const slideNotices = (about, reload) => [
  about.stale && staleCount(about),
  !about.available && missingSlide(about, reload),
  about.identity.painted && banner("painted", "This image is painted by a program; it is not tissue."),
];

/** The banners that were closed, by their ids and words.
 * @type {Set<string>} */
const closed = new Set();

/** @type {(id: string, words: Child | Child[], ...actions: Child[]) => HTMLElement} */
function banner(id, words, ...actions) {
  const element = h("div", { class: "notice", id }, h("span", {}, words), actions);
  const key = `${location.hash} ${id} ${element.textContent}`;
  const close = () => {
    closed.add(key);
    element.hidden = true;
  };
  element.append(button("✕", close, { class: "plain", "aria-label": "Dismiss" }));
  element.hidden = closed.has(key);
  return element;
}

/** @type {(session: Session, stage: Stage) => Child} */
function overtaken(session, stage) {
  const { overtaken_by: rival, hotspot } = session.shown.tally;
  if (!rival) return null;
  return banner(
    "overtaken",
    [h("b", {}, "Another window has overtaken the pinned hotspot"), `: ${rival.count} against ${hotspot.reviewed}.`],
    button("Show it", () => stage.zoom.fit(rival.window)),
    button("Move there", () => session.change({ change: "pin" })),
  );
}

/** @param {Session} session */
function allChecked(session) {
  const { tally, searched } = session.shown;
  if (tally.hotspot.checked < tally.hotspot.calls) return null;
  const outline = outlineOf(tally.window);
  // A window that reaches outside the counted region has parts that nobody looks at.
  const isWhole = session.about.available && !tally.in_region && !session.record.region;
  const asks = isWhole && !searched.some((other) => String(other) === String(outline));
  const title = "Its unmarked cells can then serve as negatives in training";
  const news = h("b", {}, `✓ No call in the ${session.isOneField ? "image" : "hotspot"} is left to check.`);
  return banner(
    "done",
    [news, asks && " Have you also searched it for missed mitoses?"],
    asks && button("Yes, all of it", () => session.change({ change: "searched", outline }), { title }),
  );
}

/** @type {(session: Session, stage: Stage) => HTMLElement} */
export function reviewNotices(session, stage) {
  const element = h("div");
  const show = () => {
    const [{ tally, set_aside }, { warning, region }] = [session.shown, session.record];
    const earlier = counted(set_aside, "change that was", "changes that were");
    const banners = h(
      "div",
      {},
      warning && banner("warning", sentence(`warning: ${warning}`)),
      region && banner("limited", `Only the tissue inside the polygons of ${region} was analysed.`),
      set_aside > 0 && banner("set-aside", `This file has changed. Kept, but not applied: ${earlier} made before.`),
      overtaken(session, stage),
      allChecked(session),
    );
    // Left alone where nothing has changed, so that a press on a button is not lost.
    const state = JSON.stringify([banners.textContent, tally.window, tally.overtaken_by]);
    if (element.dataset.state !== state) fill(element, banners);
    element.dataset.state = state;
  };
  session.on(["counts"], show);
  show();
  return element;
}
