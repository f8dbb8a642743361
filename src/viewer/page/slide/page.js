// One slide: counts and gallery on the left, the slide in the middle, and why on the right.

import { get, libraryLink, slideUrl } from "../api.js";
import { byId, fill, h, notice, reason, repeat, sentence, tell } from "../dom.js";
import { countsPanel } from "./counts.js";
import { followFigure } from "./figure.js";
import { gallery } from "./gallery.js";
import { slideHeader } from "./header.js";
import { listenToKeys } from "./keys.js";
import { reviewNotices, slideNotices } from "./notices.js";
import { patchCard, regionFacts } from "./patch.js";
import { Session } from "./session.js";
import { Stage } from "./stage.js";

/** In milliseconds, between looks at what other tabs have done. */
const CATCH_UP = 1000;

const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** @param {About} about */
async function openSession(about) {
  /** @type {[Figures, Shown]} */
  const [figures, shown] = await Promise.all([
    get(slideUrl(about.name, "figures")),
    get(slideUrl(about.name, "review")),
  ]);
  return new Session(about, figures, shown);
}

/** @type {(session: Session, trouble: HTMLElement, signal: AbortSignal) => void} */
function keepInTouch(session, trouble, signal) {
  const check = async () => {
    const problem = await session.catchUp().catch(reason);
    if (trouble.textContent !== (problem ? sentence(problem) : "")) fill(trouble, problem && notice(sentence(problem)));
  };
  repeat(check, () => CATCH_UP, signal);
  session.on(["outdated"], () => {
    if (signal.aborted) return;
    tell("A new detection has replaced the model's figures. The decisions are kept.");
    reload();
  });
  addEventListener("beforeunload", (event) => session.unsaved.size > 0 && event.preventDefault(), { signal });
}

/** @type {(page: HTMLElement, context: HTMLElement, wanted: URLSearchParams, signal: AbortSignal) => Promise<void>} */
export async function showSlide(page, context, wanted, signal) {
  /** @type {About} */
  const about = await get(slideUrl(wanted.get("name") ?? "", "about"));
  if (signal.aborted) return;
  if (!about.has_mitoses && !about.has_regions) {
    throw new Error("it has no results yet");
  }
  document.title = `${about.identity.image} · whyslide`;
  byId("to-library").setAttribute("href", libraryLink(about.has_mitoses ? about.name : undefined));
  const [left, right] = [h("aside", { class: "left", hidden: !about.has_mitoses }), h("aside", { class: "right" })];
  const [notices, trouble] = [h("div", { class: "notices" }, slideNotices(about, reload)), h("div", { id: "trouble" })];
  const middle = h("div", { class: "stage" });
  fill(page, h("div", { class: "slide" }, left, middle, right));
  // The picture comes first, and does not wait for the figures.
  const stage = new Stage(middle, about);
  stage.element.append(notices);
  signal.addEventListener("abort", () => stage.zoom.close());

  /** @type {[Session | null, RegionLayer | Missing | null, unknown]} */
  const [session, layer] = await Promise.all([
    about.has_mitoses ? openSession(about) : null,
    about.has_regions ? get(slideUrl(about.name, "regions")) : null,
    stage.zoom.opened,
  ]);
  if (signal.aborted) return;
  const regions = layer && "record" in layer ? layer : null;
  if (layer && "missing" in layer) notices.append(notice(sentence(layer.missing)));
  stage.attach(session, regions);
  fill(context, slideHeader(about, session, listenToKeys(stage, session, signal)));

  const [figure, patch] = [h("div"), h("div")];
  fill(right, patch, figure);
  /** @param {PatchAnswer | null} answer */
  const showPatch = (answer) => {
    // The keys must not decide a figure that is no longer on show.
    if (answer) session?.select(null);
    stage.patch = answer?.patch.at ?? null;
    stage.zoom.redraw();
    fill(patch, regions && (answer ? patchCard(regions, answer) : !session && regionFacts(regions)));
    figure.hidden = answer !== null;
  };
  stage.onPatch = async (at) => showPatch(await get(slideUrl(about.name, "patch", at)));
  showPatch(null);

  if (session) {
    fill(left, countsPanel(session, stage), gallery(session));
    notices.append(trouble, reviewNotices(session, stage));
    followFigure(session, figure);
    session.on(["selection"], () => showPatch(null));
    keepInTouch(session, trouble, signal);
  }
  const at = { x: Number.parseFloat(wanted.get("x") ?? ""), y: Number.parseFloat(wanted.get("y") ?? "") };
  if (Number.isFinite(at.x + at.y)) {
    session?.select(session.cellNear(at, 1) ?? session.selected, false);
    stage.zoom.visit(at);
  }
}
