// The images without results: their scales, and the detection's progress.

import { post } from "./api.js";
import { button, counted, fill, fixed, h, hint, meter, notice, percent, sentence, table } from "./dom.js";

/** What the server takes for a microscope's scale, in µm per pixel. */
export const SCALES = { min: 0.02, max: 10, step: "any" };

/** @param {number | null} seconds */
function timeLeft(seconds) {
  if (seconds === null) return "";
  return `, about ${seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`} left`;
}

export class Start {
  progress = h("div", { id: "progress" });
  list = h("section", { id: "start" });
  #listed = "";
  /** By path. The inputs outlast each drawing of the list, and with them what was typed.
   * @type {Map<string, { tick: HTMLInputElement, scale: HTMLInputElement }>} */
  #inputs = new Map();
  #bar = meter(0, "Detection");
  #words = h("b");
  #stop = button("Stop", () => post("api/stop").then(this.refresh));
  #running = h("div", { class: "running" }, h("div", {}, this.#words, this.#bar), this.#stop);

  /**
   * @param {Viewer} viewer
   * @param {() => Promise<void>} refresh
   */
  constructor(viewer, refresh) {
    this.viewer = viewer;
    this.refresh = refresh;
  }

  /** @param {Catalogue} catalogue */
  show({ waiting, detection }) {
    const { running, stopped, stage, share, error } = detection;
    this.#bar.setAttribute("value", String(share));
    this.#words.textContent = stopped ? "Stopping…" : `${stage}: ${percent(share)}${timeLeft(detection.seconds_left)}`;
    this.#stop.disabled = stopped;
    const listed = JSON.stringify([waiting, running, running || stopped, error]);
    if (listed === this.#listed) return;
    this.#listed = listed;
    fill(
      this.progress,
      running && this.#running,
      error && notice(sentence(`the detection failed: ${error}`)),
      !running && stopped && waiting.length > 0 && notice("Stopped. The finished slides are kept."),
    );
    fill(this.list, waiting.length > 0 && this.#form(waiting, detection));
  }

  /** @param {Waiting} image */
  #inputsOf({ path, image, read }) {
    const inputs = this.#inputs.get(path) ?? {
      tick: h("input", { type: "checkbox", checked: Boolean(read), "aria-label": `Detect in ${image}` }),
      scale: h("input", { type: "number", ...SCALES, placeholder: "needed", "aria-label": `Scale of ${image}` }),
    };
    this.#inputs.set(path, inputs);
    return inputs;
  }

  /** @type {(image: Waiting, detection: Detection) => import("./dom.js").Child[]} */
  #line = (image, { running, images }) => {
    const [{ tick, scale }, { read, unreadable, failure }] = [this.#inputsOf(image), image];
    const isQueued = running && images.includes(image.path);
    tick.disabled = running || !read;
    scale.disabled = running;
    // A run that failed for want of a scale needs nothing but this form.
    const isPlain = isQueued || (failure ?? "").startsWith("the scale is unknown");
    const problem = unreadable ?? (isPlain ? null : failure);
    return [
      h(
        "div",
        {},
        h("label", { title: image.path }, tick, image.image),
        problem && h("div", { class: "remark" }, sentence(problem)),
      ),
      read ? `${fixed(read.width)} × ${fixed(read.height)}` : "–",
      read && read.mpp === null ? scale : fixed(read?.mpp ?? null, 4),
    ];
  };

  /** @type {(waiting: Waiting[], detection: Detection) => HTMLElement} */
  #form = (waiting, detection) => {
    const unscaled = waiting.filter((image) => image.read?.mpp === null).map((image) => this.#inputsOf(image));
    const forAll = h("input", { type: "number", ...SCALES, id: "all-scales", disabled: detection.running });
    forAll.addEventListener("input", () => {
      for (const { scale } of unscaled) scale.value = forAll.value;
    });
    const form = h("form", { novalidate: true });
    const detect = async () => {
      for (const { tick, scale } of unscaled) scale.required = tick.checked;
      if (!form.reportValidity()) return;
      const chosen = waiting.filter((image) => image.read && this.#inputsOf(image).tick.checked);
      /** @param {Waiting} image */
      const request = (image) => ({
        path: image.path,
        mpp: image.read?.mpp ? null : this.#inputsOf(image).scale.valueAsNumber,
      });
      await post("api/detect", chosen.map(request));
      await this.refresh();
    };
    form.addEventListener("submit", (event) => event.preventDefault());
    const lacking = `${counted(unscaled.length, "file states", "files state")} no scale, and it is never guessed.`;
    const advice = h("span", {}, lacking, " 40× is about 0.25 µm per pixel, and 20× about 0.5.");
    const readable = waiting.filter((image) => image.read).map((image) => this.#inputsOf(image));
    const disabled = detection.running || readable.length === 0;
    const all = h("input", { type: "checkbox", checked: !disabled, disabled, "aria-label": "Detect in all" });
    all.addEventListener("change", () => {
      for (const { tick } of readable) tick.checked = all.checked;
    });
    const title = [
      h("h1", {}, "Not analysed yet"),
      hint(`${counted(waiting.length, "file")}, for ${this.viewer.model}`),
    ];
    const start = button("Find mitoses", detect, { class: "primary", type: "submit", disabled });
    const lines = waiting.map((image) => this.#line(image, detection));
    fill(
      form,
      h("div", { class: "heading" }, h("div", {}, title), start),
      unscaled.length > 0 && !disabled && notice(advice, h("label", {}, "For all of them ", forAll)),
      table([h("label", {}, all, "Slide"), "Pixels", "µm per pixel"], lines, { id: "waiting" }),
    );
    return form;
  };
}
