// The model's counts beside the reviewed ones, and the threshold.

import { button, fill, fixed, h, hint, meter, percent, table } from "../dom.js";

/** @typedef {import("./session.js").Session} Session */

/** @param {Session} session */
function thresholdSlider(session) {
  const { floor, threshold: usual } = session.record.settings;
  const slider = h("input", { type: "range", min: floor, max: 1, step: "any", id: "threshold" });
  const value = h("output", { for: "threshold" });
  // Hundredths, which the page can show exactly, and the model's own threshold, which may lie between two.
  const chosen = () => {
    // The floor may lie between two hundredths, and the slider's end must still reach it.
    const isAtEnd = slider.valueAsNumber - floor < 1e-6;
    const rounded = isAtEnd ? floor : Math.max(floor, Math.round(slider.valueAsNumber * 100) / 100);
    return Math.abs(rounded - usual) < 0.005 ? usual : rounded;
  };
  const reset = button("Reset", () => session.setThreshold(usual), { class: "link", title: `The model's is ${usual}` });
  let isHeld = false;
  const show = () => {
    const { threshold } = session.shown.tally;
    if (!isHeld) slider.value = String(threshold);
    value.textContent = fixed(threshold, 2);
    reset.hidden = threshold === usual;
  };
  const slide = () => {
    isHeld = true;
    return session.tryThreshold(chosen());
  };
  const release = () => {
    if (!isHeld) return;
    isHeld = false;
    return session.setThreshold(chosen());
  };
  // The arrow keys go back to the figures. A slider let go where it was taken up sends no change.
  const letGo = () => {
    slider.blur();
    return release();
  };
  session.on(["counts"], show);
  show();
  const title = h("div", {}, h("label", { for: "threshold" }, "Threshold "), value, reset);
  return h("div", { class: "threshold", oninput: slide, onchange: release, onpointerup: letGo }, title, slider);
}

/** @type {(session: Session, stage: import("./stage.js").Stage) => HTMLElement} */
export function countsPanel(session, stage) {
  const figures = h("div");
  const show = () => {
    const { tally, regions, searched } = session.shown;
    const { hotspot, whole, pinned } = tally;
    /** @type {(name: string, id: string, count: Count, go: () => void) => import("../dom.js").Child[]} */
    const line = (name, id, count, go) => [
      button(name, go, { class: "link", title: "Show it" }),
      h("span", { id: `${id}-model` }, fixed(count.model)),
      h("b", { id: `${id}-reviewed` }, fixed(count.reviewed)),
    ];
    const all = line(tally.in_region ? "Region" : "Whole", "whole", whole, () => stage.showAll());
    const lines = session.isOneField ? [all] : [line("Hotspot", "hotspot", hotspot, () => stage.showHotspot()), all];
    const isShort = hotspot.tissue_mm2 < 0.9 * session.record.settings.area_mm2;
    const where = session.isOneField ? "" : "hotspot ";
    const rate = hotspot.tissue_mm2 > 0 ? `${fixed(hotspot.reviewed / hotspot.tissue_mm2, 1)} per mm², on ` : "";
    const rest = `${pinned ? "Pinned" : "Not pinned yet"} · ${percent(whole.share_reviewed)} of all calls checked`;
    fill(
      figures,
      table(["", "Model", "Reviewed"], lines, { class: "tally" }),
      meter(hotspot.share_reviewed, "Calls checked"),
      h("p", { id: "checked" }, `${fixed(hotspot.checked)} of ${fixed(hotspot.calls)} ${where}calls checked`),
      hint(`${rate}${fixed(hotspot.tissue_mm2, 2)} mm² of tissue`),
      isShort && hint(`Less than a full window of ${session.record.settings.area_mm2} mm²`),
      !session.isOneField && hint(rest),
      h(
        "div",
        { class: "links" },
        regions.length > 0 &&
          button("Clear the region", () => session.change({ change: "clear_regions" }), { class: "link" }),
        searched.length > 0 &&
          button("Clear searched areas", () => session.change({ change: "clear_searched" }), { class: "link" }),
      ),
    );
  };
  session.on(["counts"], show);
  show();
  return h("section", { class: "counts" }, figures, thresholdSlider(session));
}
