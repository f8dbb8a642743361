// Changes to the library that are gathered, on any page of this tab, until they are refitted together.

import { remembered } from "./dom.js";

/** @type {Edits} */
const NONE = { remove: [], relabel: [], promote: [] };
const kept = remembered("edits", NONE);

/** @type {(slide: string, at: Point) => (entry: [string, Point]) => boolean} */
const isFigure = (slide, at) => (entry) => entry[0] === slide && entry[1].x === at.x && entry[1].y === at.y;

export const edits = {
  get: kept.get,
  clear: () => kept.set(NONE),
  count: () => Object.values(kept.get()).flat().length,

  /** @param {string} id */
  toggleRemoval(id) {
    const { remove, ...rest } = kept.get();
    kept.set({ ...rest, remove: remove.includes(id) ? remove.filter((other) => other !== id) : [...remove, id] });
  },

  /** @type {(prototype: Surveyed, label: Label) => void} */
  relabel({ id, label: before }, label) {
    const relabel = kept.get().relabel.filter(([other]) => other !== id);
    kept.set({ ...kept.get(), relabel: label === before ? relabel : [...relabel, [id, label]] });
  },

  /** @type {(slide: string, at: Point) => boolean} */
  promotes: (slide, at) => kept.get().promote.some(isFigure(slide, at)),

  /** @type {(slide: string, at: Point) => void} */
  togglePromotion(slide, { x, y }) {
    const others = kept.get().promote.filter((entry) => !isFigure(slide, { x, y })(entry));
    kept.set({ ...kept.get(), promote: edits.promotes(slide, { x, y }) ? others : [...others, [slide, { x, y }]] });
  },

  /**
   * Forgets the changes to prototypes that this library lacks.
   * @param {Surveyed[]} prototypes
   */
  limitTo(prototypes) {
    const [{ remove, relabel, promote }, ids] = [kept.get(), new Set(prototypes.map(({ id }) => id))];
    kept.set({ remove: remove.filter((id) => ids.has(id)), relabel: relabel.filter(([id]) => ids.has(id)), promote });
  },
};
