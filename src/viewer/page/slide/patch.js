// A region map, and why a patch of it has its score.

import { fixed, h, hint, notice, sentence, svg } from "../dom.js";

const PLOT = { left: 44, right: 300, top: 10, bottom: 190 };

/** @type {(patch: Patch, shape: number[], measure: string) => SVGElement} */
function shapePlot({ levels, others }, shape, measure) {
  const values = [shape, ...others].flat();
  const [low, high] = [Math.min(...values), Math.max(...values) + 1e-6];
  /** @param {number} t */
  const x = (t) => PLOT.left + t * (PLOT.right - PLOT.left);
  /** @param {number} value */
  const y = (value) => PLOT.bottom - ((value - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  /** @type {(line: number[], kind: string) => SVGElement} */
  const curve = (line, kind) =>
    svg("polyline", { class: kind, points: line.map((value, step) => `${x(levels[step])},${y(value)}`).join(" ") });
  /** @type {(x: number, y: number, anchor: string, text: string) => SVGElement} */
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  return svg(
    "svg",
    { class: "plot", viewBox: "0 0 310 212", role: "img", "aria-label": `Shape function: ${measure} against t` },
    svg("path", { class: "axes", d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}` }),
    others.map((other) => curve(other, "other")),
    curve(shape, "own"),
    shape.map((value, step) => svg("circle", { cx: x(levels[step]), cy: y(value), r: 3.5 })),
    [low, (low + high) / 2, high].map((value) => label(PLOT.left - 6, y(value) + 4, "end", fixed(value, 2))),
    label(PLOT.left, PLOT.bottom + 16, "start", "faded"),
    label(PLOT.right, PLOT.bottom + 16, "end", "as it is"),
  );
}

/** @type {(layer: RegionLayer, answer: PatchAnswer) => HTMLElement} */
export function patchCard({ record: { classes, settings } }, { patch, shape }) {
  const { direction, measure, summary } = settings.sweep;
  const how = direction === "in" ? "into an empty image" : "out of the image";
  const what =
    measure === "position"
      ? `the position from ${classes[0]} (0) to ${classes[1]} (1)`
      : "how far the model's view moves";
  const badge = h("span", { class: `badge ${patch.marked ? "a" : "c"}` }, patch.marked ? classes[1] : "not marked");
  const rule = ` against a threshold of ${fixed(settings.rule.threshold, 2)}`;
  return h(
    "div",
    { id: "patch" },
    h("div", { class: "title" }, h("h2", {}, "Patch"), badge),
    h("p", {}, "Score ", h("b", {}, fixed(patch.score, 2)), rule),
    hint(`x ${fixed(patch.at.x)}, y ${fixed(patch.at.y)}`),
    h("h3", {}, "Shape function"),
    "missing" in shape
      ? notice(sentence(shape.missing))
      : [
          shapePlot(patch, shape, measure),
          hint(`As the patch fades ${how}: ${what}. Its ${summary} gives the score. Grey lines are other patches.`),
        ],
  );
}

/** @param {RegionLayer} layer */
export function regionFacts({ record }) {
  const area = record.positive_mm2 !== null && `, ${fixed(record.positive_mm2, 3)} mm²`;
  return h(
    "div",
    {},
    h("div", { class: "title" }, h("h2", {}, "Region map")),
    h("p", {}, h("b", {}, `${fixed(100 * record.positive_share)}%`), ` is marked as ${record.classes[1]}`, area, "."),
    record.verdict !== null && h("p", {}, "The model's verdict is ", h("b", {}, record.verdict), "."),
    record.warning && notice(sentence(record.warning)),
    hint("Marked patches have the stronger colours. Click a patch for its shape function."),
  );
}
