// One slide's review: what the server says of it, the order of its figures, and the selected one.

import { get, post, slideUrl } from "../api.js";
import { byId, reason, remembered, tell } from "../dom.js";

/** @typedef {{ title: string, cells: Cell[] }} Section */
/** @typedef {"hotspot" | "doubt"} Order */

/** @type {(frame: Frame, at: Point) => boolean} */
export const holds = ({ x, y, width, height }, at) => at.x >= x && at.x <= x + width && at.y >= y && at.y <= y + height;

/** @type {(frame: Frame) => Outline} */
export const outlineOf = ({ x, y, width, height }) => [
  [x, y],
  [x + width, y],
  [x + width, y + height],
  [x, y + height],
];

/**
 * Sends "counts" when the server's word changes, "selection" when another cell is selected, "visit" when that one is
 * to be looked at, "saving" when a change sets out or arrives, and "outdated" when a new run has replaced the figures.
 */
export class Session extends EventTarget {
  /** @type {Cell[]} */
  cells = [];
  /** @type {Section[]} */
  sections = [];
  /** @type {Cell[]} */
  queue = [];
  /** @type {Cell | null} */
  selected = null;
  /** The changes on their way to the disk.
   * @type {Set<Change>} */
  unsaved = new Set();
  /** Whether the last change failed to get there. */
  hasFailed = false;
  order = remembered("order", /** @type {Order} */ ("hotspot"));
  /** The threshold under the slider, while that is held.
   * @type {number | null} */
  #trial = null;
  /** Requests go one at a time, so that an older answer never replaces a newer one.
   * @type {Promise<unknown>} */
  #last = Promise.resolve();

  /**
   * @param {About} about
   * @param {Figures} figures
   * @param {Shown} shown
   */
  constructor(about, figures, shown) {
    super();
    this.about = about;
    this.figures = figures;
    this.record = figures.record;
    this.shown = shown;
    /** This tab's own changes, so that it never undoes another's. */
    this.history = remembered(`history ${about.name} ${figures.version}`, /** @type {[number, Point | null][]} */ ([]));
    this.cells = figures.figures.map(([x, y, score], index) => ({ x, y, score, index }));
    this.#take(shown);
    this.selected = this.#start;
  }

  /** @type {(events: string[], listener: () => void) => void} */
  on(events, listener) {
    for (const event of events) this.addEventListener(event, listener);
  }

  /** @param {string} event */
  #announce(event) {
    this.dispatchEvent(new Event(event));
  }

  /** @param {Cell} cell */
  stateOf(cell) {
    return /** @type {State} */ (this.shown.states[cell.index]);
  }

  /** @param {Point} at */
  isSaving({ x, y }) {
    return [...this.unsaved].some((change) => change.change === "decide" && change.at.x === x && change.at.y === y);
  }

  /** The first cell without a decision from this place in the queue on. */
  #nextOpen(from = 0) {
    return this.queue.find((cell, place) => place >= from && "cb".includes(this.stateOf(cell)) && !this.isSaving(cell));
  }

  get #start() {
    return this.#nextOpen() ?? this.queue.at(0) ?? null;
  }

  /** Whether the slider is being held. */
  get isTrying() {
    return this.#trial !== null;
  }

  /** Whether the hotspot window takes in the whole image. */
  get isOneField() {
    const { width, height } = this.shown.tally.window;
    return width >= this.record.width && height >= this.record.height;
  }

  /**
   * The nearest cell within so many pixels.
   * @param {Point} at
   * @param {number} reach
   */
  cellNear({ x, y }, reach) {
    /** @param {Cell} cell */
    const distance = (cell) => Math.hypot(cell.x - x, cell.y - y);
    const near = this.queue.filter((cell) => distance(cell) <= reach);
    return near.sort((a, b) => distance(a) - distance(b)).at(0) ?? null;
  }

  /** @param {Shown} shown */
  #take(shown) {
    if (shown.version !== this.figures.version) return this.#announce("outdated");
    this.shown = shown;
    const known = this.cells.splice(this.figures.figures.length);
    for (const [x, y] of shown.others) {
      const cell = known.find((other) => other.x === x && other.y === y) ?? { x, y, score: null, index: 0 };
      this.cells.push(Object.assign(cell, { index: this.cells.length }));
    }
    this.#arrange();
    if (this.selected && !this.queue.includes(this.selected)) this.select(this.#start, false);
    this.#announce("counts");
  }

  /** The order does not depend on decisions, so the gallery holds still while they are made. */
  #arrange() {
    const { threshold, window } = this.shown.tally;
    const cells = this.cells.filter((cell) => this.stateOf(cell) !== "o");
    if (this.order.get() === "doubt") {
      /** @param {Cell} cell */
      const certainty = ({ score }) => (score === null ? 2 : Math.abs(score - threshold));
      this.sections = [{ title: "Nearest the threshold", cells: cells.sort((a, b) => certainty(a) - certainty(b)) }];
    } else {
      const places = this.isOneField ? ["", ""] : [" in the hotspot", " elsewhere"];
      const titles = places.flatMap((place) => ["Calls", "Added", "Borderline"].map((kind) => kind + place));
      this.sections = titles.map((title) => ({ title, cells: [] }));
      for (const cell of cells) {
        const kind = cell.score === null ? 1 : cell.score >= threshold ? 0 : 2;
        this.sections[kind + (holds(window, cell) ? 0 : 3)].cells.push(cell);
      }
    }
    this.sections = this.sections.filter((section) => section.cells.length > 0);
    this.queue = this.sections.flatMap((section) => section.cells);
  }

  /** @param {Order} order */
  reorder(order) {
    this.order.set(order);
    this.#take(this.shown);
    this.select(this.#nextOpen() ?? this.selected);
  }

  /** @param {Cell | null} cell */
  select(cell, visits = true) {
    this.selected = cell;
    this.#announce("selection");
    if (cell && visits) this.#announce("visit");
  }

  /** @param {number} steps */
  step(steps) {
    if (!this.selected) return this.select(this.#start);
    const place = this.queue.indexOf(this.selected) + steps;
    this.select(this.queue[Math.max(0, Math.min(place, this.queue.length - 1))] ?? null);
  }

  /** @type {<T>(work: () => Promise<T>) => Promise<T>} */
  #inTurn = (work) => {
    const done = this.#last.then(work);
    this.#last = done.catch(() => undefined);
    return done;
  };

  /** @param {Change} change */
  async #send(change) {
    const who = /** @type {HTMLInputElement} */ (byId("reviewer")).value;
    try {
      /** @type {Shown} */
      const shown = await post(slideUrl(this.about.name, "review"), { version: this.figures.version, who, change });
      this.hasFailed = false;
      return shown;
    } catch (error) {
      this.hasFailed = true;
      throw new Error(`Not saved in ${this.about.identity.image}: ${reason(error)}`);
    } finally {
      this.unsaved.delete(change);
      this.#announce("saving");
    }
  }

  /**
   * Nothing shows as changed until the server has it on disk.
   * @param {Change} change
   */
  change(change) {
    this.unsaved.add(change);
    this.#announce("saving");
    return this.#inTurn(async () => {
      const shown = await this.#send(change);
      if (shown.entry !== null)
        this.history.set([...this.history.get(), [shown.entry, "at" in change ? change.at : null]]);
      this.#take(shown);
    });
  }

  /**
   * Decides the selected cell and goes on to the next open one, without waiting for the disk.
   * @param {Label} label
   */
  async decide(label) {
    const cell = this.selected;
    if (!cell) return;
    const saved = this.change({ change: "decide", at: { x: cell.x, y: cell.y }, label });
    // An added figure is an interruption, after which the calls go on.
    const place = cell.score === null ? 0 : this.queue.indexOf(cell);
    if (label) this.select(this.#nextOpen(place) ?? this.#nextOpen() ?? cell);
    await saved.catch((error) => {
      this.select(cell);
      throw error;
    });
  }

  /** @param {Point} place Of a missed figure. */
  async add(place) {
    const at = { x: Math.round(place.x), y: Math.round(place.y) };
    await this.change({ change: "decide", at, label: "mitosis" });
    this.select(this.cellNear(at, Number.POSITIVE_INFINITY), false);
  }

  undo() {
    return this.#inTurn(async () => {
      const history = this.history.get();
      const [entry, at] = history.pop() ?? [];
      if (entry === undefined) return tell("There is nothing of this tab's to undo.");
      this.#take(await this.#send({ change: "undo", entry }));
      this.history.set(history);
      const cell = at && this.cellNear(at, 1);
      if (cell) this.select(cell);
    });
  }

  /**
   * Shows the counts under another threshold without saving it. A value that a later one overtakes is skipped.
   * @param {number} threshold
   */
  tryThreshold(threshold) {
    this.#trial = threshold;
    return this.#inTurn(async () => {
      if (this.#trial === threshold) this.#take(await get(slideUrl(this.about.name, "review", { threshold })));
    });
  }

  /** @param {number} value */
  async setThreshold(value) {
    this.#trial = null;
    await this.change({ change: "threshold", value }).catch((error) => {
      // The counts on show are of a threshold that was not saved, so they are fetched again.
      this.shown.revision = "";
      throw error;
    });
  }

  /** Takes in what other tabs and other runs have done. Gives what the reviewer should know, if anything. */
  catchUp() {
    return this.#inTurn(async () => {
      /** @type {{ revision: string, problem: string | null }} */
      const { revision, problem } = await get(slideUrl(this.about.name, "revision"));
      if (revision !== this.shown.revision && !this.isTrying) {
        this.#take(await get(slideUrl(this.about.name, "review")));
      }
      return problem && `the decisions are saved, but the exported files are not up to date: ${problem}`;
    });
  }
}
