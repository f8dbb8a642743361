// The slide with its layers and tools.

import { slideUrl } from "../api.js";
import { attempt, button, fill, fixed, h, remembered, tell } from "../dom.js";
import { COARSEST_TO_JUDGE, Zoom } from "../zoom.js";
import { drawArea, drawDensity, drawFigures, drawGrid, pathOf, ringRadius, spareSelected, stroke } from "./overlay.js";
import { outlineOf } from "./session.js";

/** @typedef {import("./session.js").Session} Session */
/** @typedef {"add" | "region" | null} Tool */

export const LAYERS = /** @type {const} */ (["Figures", "Hotspot", "Density", "Tissue", "Heatmap"]);
const HOTSPOT = { colour: "#111", halo: "#fff", width: 2.5 };
const REGION = { colour: "#007a5a", halo: "#fff", width: 2.5 };
const SEARCHED = { colour: "#ffe14d", halo: "#000", width: 1.5, dash: [10, 4] };
/** In pixels of the screen: between the corners of a freehand outline, and around its first, to close it. */
const SPACING = 8;
const PROMPTS = {
  add: "Click the missed mitosis. Esc cancels.",
  region: "Drag around the region, or click its corners and press Enter. Esc cancels.",
};

export class Stage {
  /** @type {Session | null} */
  #session = null;
  /** @type {RegionLayer | null} */
  #regions = null;
  /** @type {Tool} */
  #tool = null;
  /** The region being drawn.
   * @type {Outline} */
  #draft = [];
  /** @type {Map<string, HTMLImageElement>} */
  #pictures = new Map();
  #controls = h("div", { class: "controls" });
  #key = h("div", { class: "key" });
  #prompt = h("div", { class: "prompt", hidden: true });
  #isBare = false;
  /** The patch whose shape function is on show.
   * @type {Point | null} */
  patch = null;
  /** @type {(at: Point) => unknown} */
  onPatch = () => undefined;

  /**
   * @param {HTMLElement} element It must be in the page already.
   * @param {About} about
   */
  constructor(element, about) {
    this.about = about;
    this.layers = about.has_mitoses ? remembered("layers", ["Figures", "Hotspot"]) : remembered("map", ["Heatmap"]);
    this.element = h("div", { class: "glass" });
    element.append(this.#controls, this.element);
    this.zoom = new Zoom(this.element, about, { navigator: true });
    this.element.append(this.#key, this.#prompt);
    this.zoom.paint = (canvas) => this.#paint(canvas);
    const { viewer } = this.zoom;
    viewer.addHandler(
      "canvas-click",
      ({ quick, position, shift }) => quick && attempt(() => this.#click(position, shift)),
    );
    viewer.addHandler("canvas-double-click", (event) => {
      event.preventDefaultAction = this.#tool !== null || event.shift;
    });
    let isDragging = false;
    viewer.addHandler("canvas-drag", (event) => {
      if (this.#tool !== "region") return;
      event.preventDefaultAction = true;
      const count = this.#draft.length;
      this.#extend(event.position);
      // A hand that trembles during a click has not drawn anything.
      isDragging ||= count > 0 && this.#draft.length > count && this.#draft.length > 8;
    });
    viewer.addHandler("canvas-drag-end", () => {
      if (isDragging) attempt(() => this.finishRegion());
      isDragging = false;
    });
  }

  /** @type {(session: Session | null, regions: RegionLayer | null) => void} */
  attach(session, regions) {
    [this.#session, this.#regions] = [session, regions];
    session?.on(["counts"], () => this.#update());
    session?.on(["selection"], () => this.zoom.redraw());
    session?.on(["visit"], () => session.selected && this.zoom.visit(session.selected));
    this.#update();
  }

  /** @param {string} layer */
  #isOn(layer) {
    return this.#has(layer) && this.layers.get().includes(layer);
  }

  /** @param {string} layer */
  #has(layer) {
    return Boolean(layer === "Heatmap" ? this.#regions : this.#session);
  }

  /** @param {string} layer */
  toggle(layer) {
    const layers = this.layers.get();
    this.layers.set(layers.includes(layer) ? layers.filter((other) => other !== layer) : [...layers, layer]);
    this.#update();
  }

  /** @param {boolean} isBare Whether to show the tissue without anything over it. */
  lookBeneath(isBare) {
    this.#isBare = isBare;
    this.zoom.redraw();
  }

  /** @param {Tool} tool The one in use is put down. */
  use(tool) {
    [this.#tool, this.#draft] = [tool === this.#tool ? null : tool, []];
    this.#update();
  }

  showHotspot() {
    if (this.#session) this.zoom.fit(this.#session.shown.tally.window);
  }

  showAll() {
    this.zoom.viewer.viewport.goHome();
  }

  async markViewSearched() {
    if (!this.about.available) return tell("An area can be searched only when the slide's file is found.");
    if ((this.zoom.mpp ?? 0) / this.zoom.scale > COARSEST_TO_JUDGE) {
      return tell("Zoom in until single cells can be judged before you mark the view as searched.");
    }
    await this.#session?.change({ change: "searched", outline: outlineOf(this.zoom.frame) });
    tell("Marked as searched: in a dataset, the unmarked cells here count as negatives.");
  }

  async finishRegion() {
    const outline = this.#draft;
    if (outline.length < 3) return;
    this.use(null);
    await this.#session?.change({ change: "region", outline });
  }

  /** @type {(corner: [number, number] | undefined, at: Point) => boolean} */
  #isNear = (corner, { x, y }) =>
    corner !== undefined && Math.hypot(corner[0] - x, corner[1] - y) * this.zoom.scale < SPACING;

  /** @param {Point} position */
  #extend(position) {
    const at = this.zoom.placeOf(position);
    if (!this.#isNear(this.#draft.at(-1), at)) this.#draft.push([Math.round(at.x), Math.round(at.y)]);
    this.zoom.redraw();
  }

  /** @type {(position: Point, withShift: boolean) => Promise<unknown>} */
  #click = async (position, withShift) => {
    const [at, session] = [this.zoom.placeOf(position), this.#session];
    if (this.#tool === "region") {
      return this.#draft.length > 2 && this.#isNear(this.#draft[0], at) ? this.finishRegion() : this.#extend(position);
    }
    if (session && (this.#tool === "add" || withShift)) {
      // From afar, a click would put the mark beside the cell.
      if (session.record.mpp.x / this.zoom.scale > 2 * COARSEST_TO_JUDGE) {
        this.zoom.visit(at);
        return tell("Zoomed in. Now click the mitosis itself.");
      }
      this.use(null);
      return session.add(at);
    }
    const cell =
      session && this.#isOn("Figures") && session.cellNear(at, ringRadius(session, this.zoom.scale) / this.zoom.scale);
    if (cell) return session.select(cell, false);
    if (this.#isOn("Heatmap")) return this.onPatch(at);
  };

  /** @param {string} name */
  #picture(name) {
    const src = slideUrl(this.about.name, name, { of: this.about.revision });
    const picture = this.#pictures.get(name) ?? h("img", { src, onload: () => this.zoom.redraw() });
    this.#pictures.set(name, picture);
    return picture;
  }

  /** @param {import("../zoom.js").Canvas} canvas */
  #paint(canvas) {
    if (this.#isBare) return;
    const [session, regions, size] = [this.#session, this.#regions, this.about.identity];
    if (regions && this.#isOn("Heatmap")) {
      drawGrid(canvas, this.#picture("regions.png"), regions.step, size);
      const [width, height] = regions.step;
      if (this.patch) stroke(canvas.context, pathOf(canvas, outlineOf({ ...this.patch, width, height })), HOTSPOT);
    }
    if (!session) return;
    const { tally, searched, regions: drawn } = session.shown;
    if (this.#isOn("Tissue")) drawGrid(canvas, this.#picture("tissue.png"), session.figures.tissue_step, size);
    if (this.#isOn("Density")) drawDensity(canvas, session);
    if (this.#isOn("Figures")) drawFigures(canvas, session);
    spareSelected(canvas, session);
    for (const outline of drawn) stroke(canvas.context, pathOf(canvas, outline), REGION);
    if (this.#isOn("Hotspot") && !session.isOneField) {
      const rival = tally.overtaken_by;
      if (rival) drawArea(canvas, outlineOf(rival.window), { ...HOTSPOT, dash: [8, 6] }, `Fullest: ${rival.count}`, 3);
      drawArea(canvas, outlineOf(tally.window), HOTSPOT, `Hotspot: ${tally.hotspot.reviewed}`);
    }
    for (const outline of searched) stroke(canvas.context, pathOf(canvas, outline), SEARCHED);
    stroke(canvas.context, pathOf(canvas, this.#draft, false), REGION);
    for (const [x, y] of this.#draft.slice(0, 1)) {
      const side = SPACING / canvas.scale;
      const handle = outlineOf({ x: x - side / 2, y: y - side / 2, width: side, height: side });
      stroke(canvas.context, pathOf(canvas, handle), REGION);
    }
  }

  #update() {
    const [session, regions] = [this.#session, this.#regions];
    /** @type {(label: string, key: string, action: () => unknown, pressed?: boolean) => HTMLElement} */
    const control = (label, key, action, pressed) =>
      button(label, action, { title: `Key: ${key}`, "aria-pressed": pressed === undefined ? null : String(pressed) });
    const layers = LAYERS.map(
      (layer, index) => this.#has(layer) && control(layer, `${index + 1}`, () => this.toggle(layer), this.#isOn(layer)),
    );
    const tools = [
      control("Add figure", "M, or Shift-click", () => this.use("add"), this.#tool === "add"),
      control("Draw region", "D", () => this.use("region"), this.#tool === "region"),
      control("Mark searched", "S", () => this.markViewSearched()),
    ];
    // Left alone where nothing has changed, so that a press on a button is not lost.
    const state = JSON.stringify([LAYERS.map((layer) => this.#isOn(layer)), this.#tool, Boolean(session)]);
    if (this.#controls.dataset.state !== state) {
      this.#controls.dataset.state = state;
      fill(
        this.#controls,
        h("div", { class: "group", role: "group", "aria-label": "Layers" }, layers),
        session && h("div", { class: "group" }, tools),
      );
    }
    this.element.classList.toggle("pointing", this.#tool !== null);
    this.#prompt.hidden = this.#tool === null;
    this.#prompt.textContent = this.#tool && PROMPTS[this.#tool];

    /** @type {(sign: string, words: string) => HTMLElement} */
    const entry = (sign, words) => h("span", {}, h("i", { class: `sign ${sign}` }), words);
    fill(
      this.#key,
      this.#isOn("Figures") && [
        entry("c", "called"),
        entry("b", "borderline"),
        entry("a", "accepted"),
        entry("r", "rejected"),
      ],
      session && this.#isOn("Density") && entry("dense", `up to ${fixed(session.shown.density.highest)} per mm²`),
      this.#isOn("Tissue") && entry("glass", "not analysed"),
      regions && this.#isOn("Heatmap") && entry("ramp", `${regions.record.classes[0]} to ${regions.record.classes[1]}`),
      session && session.shown.searched.length > 0 && entry("searched", "searched"),
    );
    this.zoom.redraw();
  }
}
