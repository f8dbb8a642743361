// A slide that can be zoomed, with a canvas over it and a scale bar.

import { slideUrl } from "./api.js";
import { h, tell } from "./dom.js";

/** As in `api/pictures.rs`. */
const TILE = 512;
const LONGEST_BAR = 140;
/** In µm per pixel of the screen: about a 40× objective, and the coarsest at which a figure can be judged. */
const HIGH_POWER = 0.22;
export const COARSEST_TO_JUDGE = 0.7;

/** @typedef {{ context: CanvasRenderingContext2D, frame: Frame, scale: number }} Canvas */

export class Zoom {
  #canvas = h("canvas", { class: "overlay" });
  #bar = h("div", { class: "scale-bar" });
  #isDrawDue = false;
  /** Paints over the slide. The canvas shows `frame`, at `scale` of its pixels to one of the slide's.
   * @type {(canvas: Canvas) => void} */
  paint = () => undefined;

  /**
   * @param {HTMLElement} element It must be in the page already.
   * @param {About} about
   * @param {{ navigator: boolean }} options
   */
  constructor(element, about, { navigator }) {
    const { width, height, mpp } = about.identity;
    const [holder, top] = [h("div", { class: "tiles" }), Math.ceil(Math.log2(Math.max(width, height, 2)))];
    this.width = width;
    this.mpp = mpp?.x ?? null;
    element.append(holder, this.#bar);
    this.viewer = OpenSeadragon({
      element: holder,
      drawer: "canvas",
      showNavigationControl: false,
      showNavigator: navigator,
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorSizeRatio: 0.17,
      navigatorAutoFade: false,
      navigatorOpacity: 1,
      navigatorBackground: "#e6e8ec",
      navigatorBorderColor: "#fff",
      navigatorDisplayRegionColor: "#0a66c2",
      keyboardNavEnabled: false,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
      animationTime: 0.35,
      zoomPerScroll: 1.4,
      maxZoomPixelRatio: 5,
      minPixelRatio: 0.7,
      visibilityRatio: 0.3,
      // A browser opens six connections, and a decision must not wait for one.
      imageLoaderLimit: 4,
      maxImageCacheCount: 300,
      preserveImageSizeOnResize: true,
    });
    this.viewer.canvas.append(this.#canvas);
    this.viewer.addHandler("update-viewport", () => this.#draw());
    this.viewer.addHandler("viewport-change", () => this.redraw());
    this.viewer.addOnceHandler("tile-drawn", ({ tiledImage }) => {
      element.classList.add("drawn");
      // Once there is a picture, a jump to a figure need not fetch every coarser level on the way down.
      Object.assign(tiledImage, { immediateRender: true });
    });
    this.viewer.addOnceHandler("tile-load-failed", () => tell("A part of the slide could not be read."));
    /** @type {Promise<unknown>} */
    this.opened = new Promise((resolve) => this.viewer.addOnceHandler("open", resolve));
    /** @type {(level: number, column: number, row: number) => string} */
    const getTileUrl = (level, column, row) =>
      slideUrl(about.name, `tiles/${top - level}/${column}/${row}`, { of: `${about.revision}-${about.available}` });
    const minLevel = Math.min(top, Math.log2(TILE));
    this.viewer.open({ tileSource: { width, height, tileSize: TILE, minLevel, maxLevel: top, getTileUrl } });
  }

  /** What is in view, in full-resolution pixels. */
  get frame() {
    const { x, y, width, height } = this.viewer.viewport.getBounds(true).times(this.width);
    return { x, y, width, height };
  }

  /** Pixels of the screen to one of the slide. */
  get scale() {
    return this.viewer.viewport.getContainerSize().x / this.frame.width;
  }

  /** @param {Point} position On the viewer's element. */
  placeOf({ x, y }) {
    return { x: this.frame.x + x / this.scale, y: this.frame.y + y / this.scale };
  }

  /** @param {Frame} frame */
  fit({ x, y, width, height }) {
    const margin = 0.04 * Math.max(width, height);
    const bounds = new OpenSeadragon.Rect(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
    this.viewer.viewport.fitBounds(bounds.times(1 / this.width));
  }

  /**
   * Centres a cell at high power, or at the present zoom if that is near it.
   * @param {Point} at
   */
  visit({ x, y }) {
    const [{ viewport }, { frame }, mpp] = [this.viewer, this, this.mpp ?? HIGH_POWER];
    const isCoarse = mpp / this.scale > 2 * HIGH_POWER;
    // A flight across the slide would fetch every tile on the way.
    const jumps = isCoarse || Math.hypot(x - frame.x - frame.width / 2, y - frame.y - frame.height / 2) > frame.width;
    if (isCoarse) viewport.zoomTo((this.width * mpp) / HIGH_POWER / viewport.getContainerSize().x, undefined, true);
    viewport.panTo(new OpenSeadragon.Point(x / this.width, y / this.width), jumps);
  }

  /** By whole fields of view, which overlap so that no cell is only ever seen cut.
   * @type {(across: number, down: number) => void} */
  moveBy = (across, down) => {
    const { width, height } = this.viewer.viewport.getBounds().times(0.85);
    this.viewer.viewport.panBy(new OpenSeadragon.Point(across * width, down * height)).applyConstraints();
  };

  /** @param {number} factor */
  zoomBy(factor) {
    this.viewer.viewport.zoomBy(factor).applyConstraints();
  }

  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => this.#isDrawDue && this.#draw());
  }

  #draw() {
    this.#isDrawDue = false;
    if (!this.#canvas.isConnected || !this.viewer.isOpen()) return;
    const [{ x: width, y: height }, { frame, scale }] = [this.viewer.viewport.getContainerSize(), this];
    const [canvas, context] = [this.#canvas, /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"))];
    const size = [width, height].map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    this.paint({ context, frame, scale });

    const most = (LONGEST_BAR * (this.mpp ?? 1)) / scale;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * ([5, 2].find((factor) => factor * power <= most) ?? 1);
    this.#bar.style.width = `${(LONGEST_BAR * length) / most}px`;
    this.#bar.textContent = `${Number(length.toPrecision(1)).toLocaleString("en")} ${this.mpp ? "µm" : "px"}`;
  }

  close() {
    this.viewer.destroy();
  }
}
