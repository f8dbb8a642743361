// The list of slides.

import { get, post, slideLink } from "./api.js";
import {
  button,
  counted,
  dialog,
  fill,
  fixed,
  h,
  hint,
  meter,
  notice,
  percent,
  repeat,
  sentence,
  table,
} from "./dom.js";
import { Start } from "./start.js";

/** @type {(model: number | null, reviewed: number | null) => HTMLElement} */
const sideBySide = (model, reviewed) =>
  h("span", { class: "pair" }, h("span", {}, fixed(model)), h("b", {}, fixed(reviewed)));

/** @param {Row} row */
function nameOf(row) {
  // Two images with one stem have different folders.
  const isPlain = row.image.startsWith(`${row.folder}.`);
  const remarks = [
    row.status === "pending" && "Not analysed yet",
    row.error && `${row.status === "failed" ? "Failed" : "Warning"}: ${row.error}`,
    row.stale && row.status !== "stale" && `Stale: ${row.stale}`,
    row.warning && `${row.status === "stale" ? "Stale" : "Warning"}: ${row.warning}`,
    row.reviewed_hotspot_overtaken && "Another window has overtaken the pinned hotspot",
    row.reviewed_in_region && "The reviewed counts are of a drawn region",
  ];
  return h(
    "div",
    { title: row.path },
    row.model || row.region_model ? h("a", { href: slideLink(row.folder) }, row.image) : row.image,
    !isPlain && h("span", { class: "hint" }, ` ${row.folder}`),
    remarks.map((remark) => (remark ? h("div", { class: "remark" }, sentence(remark)) : null)),
  );
}

/** @param {Row} row */
function progressOf({ model, reviewed_hotspot_share: share, reviewers }) {
  if (!model) return "–";
  const words = share === null ? "not begun" : share === 1 ? "✓ done" : percent(share);
  return h("span", { class: "checked", title: reviewers }, meter(share ?? 0, "Calls checked"), h("span", {}, words));
}

/** @param {Row[]} rows */
function resultsTable(rows) {
  const hasRegions = rows.some((row) => row.region_model);
  /** @param {string} title */
  const both = (title) =>
    h("div", {}, title, h("span", { class: "pair hint" }, h("span", {}, "model"), h("span", {}, "reviewed")));
  const heads = ["Slide", both("Hotspot"), both("All mitoses"), "Tissue, mm²", "Region marked", "Hotspot checked"];
  const cells = rows.map((row) => [
    nameOf(row),
    sideBySide(row.hotspot_count, row.reviewed_hotspot_count),
    sideBySide(row.mitoses, row.reviewed_mitoses),
    fixed(row.tissue_mm2, 2),
    row.positive_share === null ? "–" : `${fixed(100 * row.positive_share)}%`,
    progressOf(row),
  ]);
  /** @type {<T>(line: T[]) => T[]} */
  const wanted = (line) => line.filter((_, column) => hasRegions || column !== 4);
  return table(wanted(heads), cells.map(wanted), { id: "results" });
}

/** @type {(rows: Row[], isRunning: boolean, refresh: () => Promise<void>) => import("./dom.js").Child} */
function offerRedo(rows, isRunning, refresh) {
  const names = rows.filter((row) => row.stale).map((row) => row.folder);
  if (names.length === 0) return null;
  const redo = button("Detect again", () => post("api/redo", names).then(refresh), { id: "redo", disabled: isRunning });
  return notice(h("span", {}, `${counted(names.length, "count is", "counts are")} stale. Decisions are kept.`), redo);
}

function offerDataset() {
  const outcome = h("div");
  const write = async () => {
    start.disabled = true;
    fill(outcome, hint("Cutting the images…"));
    try {
      /** @type {{ path: string, exported: ExportedDataset }} */
      const { path, exported } = await post("api/dataset");
      const marks = `${counted(exported.mitoses, "mitosis", "mitoses")} and ${counted(exported.non_mitoses, "look-alike")}`;
      const images = `${counted(exported.fields, "searched field")} and ${counted(exported.crops, "single figure")}`;
      fill(
        outcome,
        h("p", {}, `Wrote ${marks}, in ${images}, to `, h("code", { id: "dataset" }, path), "."),
        exported.failed.map((failure) => notice(sentence(`left out ${failure}`))),
        hint("With that folder as DATASET:"),
        h("pre", {}, "whyslide mitosis train DATASET -o model.safetensors\n"),
        h("pre", {}, "whyslide prototypes fit DATASET -o library.safetensors"),
      );
    } catch (error) {
      fill(outcome, notice(sentence(error instanceof Error ? error.message : "it failed")), start);
      start.disabled = false;
    }
  };
  const start = button("Write the dataset", write, { class: "primary" });
  fill(outcome, start);
  const what = "Each figure that you decided becomes an example to learn from.";
  const negatives = "Other cells count as negatives only in the areas that you marked as searched.";
  dialog("Teach the model", h("p", {}, `${what} ${negatives}`), outcome);
}

/**
 * @param {HTMLElement} page
 * @param {Viewer} viewer
 * @param {AbortSignal} signal
 */
export async function showHome(page, viewer, signal) {
  const [results, start] = [h("section"), new Start(viewer, refresh)];
  let [shown, isRunning] = ["", false];

  async function refresh() {
    /** @type {Catalogue} */
    const catalogue = await get("api/catalogue");
    isRunning = catalogue.detection.running;
    start.show(catalogue);
    const waiting = new Set(catalogue.waiting.map((image) => image.path));
    const rows = catalogue.rows.filter((row) => row.model || row.region_model || !waiting.has(row.path));
    // Drawing the same table again would take the focus and the selection away.
    const state = JSON.stringify([rows, catalogue.warnings, isRunning && rows.some((row) => row.stale)]);
    if (shown === state) return;
    shown = state;
    const done = rows.filter((row) => row.reviewed_hotspot_share === 1).length;
    const heading = h(
      "div",
      { class: "heading" },
      h("div", {}, h("h1", {}, "Slides"), hint(`${fixed(done)} of ${counted(rows.length, "hotspot")} checked`)),
      h("a", { class: "button", href: "api/summary.csv", download: "summary.csv" }, "Download the summary"),
      button("Teach the model…", offerDataset, { disabled: !rows.some((row) => row.reviewers) }),
    );
    const warnings = catalogue.warnings.map((warning) => notice(sentence(`warning: ${warning}`)));
    fill(results, rows.length > 0 && [heading, ...warnings, offerRedo(rows, isRunning, refresh), resultsTable(rows)]);
  }

  await refresh();
  const footer = h(
    "footer",
    {},
    h("p", {}, "Results and decisions are kept in ", h("code", {}, viewer.results), "."),
    h("p", {}, "For research use only: not a medical device, and not a grade or a diagnosis."),
    h("p", {}, "Zooming is by ", h("a", { href: "vendor/openseadragon.LICENSE.txt" }, "OpenSeadragon"), "."),
  );
  fill(page, h("div", { class: "sheet" }, start.progress, results, start.list, footer));
  repeat(refresh, () => (isRunning ? 400 : 1500), signal);
}
