// The figures as small pictures. Only those in view are in the page, since a slide may have tens of thousands.

import { pictureUrl } from "../api.js";
import { button, fill, fixed, h } from "../dom.js";

export const COLUMNS = 3;
/** In pixels. */
const [PITCH, TITLE] = [84, 28];

/** @type {Record<State, string>} */
export const STATES = { c: "called", b: "borderline", a: "accepted", r: "rejected", o: "outside the region" };

/** @param {import("./session.js").Session} session */
export function gallery(session) {
  const sheet = h("div", { class: "thumbnails" });
  const scroller = h("div", { class: "scroller", onscroll: draw }, sheet);
  /** Kept from one drawing to the next, so that pictures do not flicker.
   * @type {Map<Cell, HTMLElement>} */
  let drawn = new Map();

  /** Each section, with where its title starts. The last entry is the end. */
  function layout() {
    let next = 0;
    return [...session.sections, { title: "", cells: [] }].map((section) => {
      const top = next;
      next += TITLE + PITCH * Math.ceil(section.cells.length / COLUMNS);
      return { ...section, top };
    });
  }

  /** @type {(cell: Cell, column: number, top: number) => HTMLElement} */
  function thumbnail(cell, column, top) {
    const [state, score] = [session.stateOf(cell), cell.score === null ? "added" : fixed(cell.score, 2)];
    const picture = () => h("img", { src: pictureUrl(session.about, cell), alt: "" });
    const element =
      drawn.get(cell) ?? button([picture(), h("span", {}, score)], () => session.select(cell), { tabindex: -1 });
    element.className = `thumbnail ${session.isSaving(cell) ? "saving" : state}`;
    element.ariaLabel = `${STATES[state]}, ${score}`;
    element.ariaCurrent = String(cell === session.selected);
    element.style.translate = `${column * PITCH}px ${top}px`;
    return element;
  }

  function draw() {
    const [sections, from] = [layout(), scroller.scrollTop - PITCH];
    const to = from + scroller.clientHeight + 3 * PITCH;
    const [titles, wanted] = [/** @type {HTMLElement[]} */ ([]), new Map()];
    sheet.style.height = `${sections.at(-1)?.top}px`;
    for (const { title, cells, top } of sections.slice(0, -1)) {
      titles.push(h("h3", { style: `top: ${top}px` }, title, h("span", {}, fixed(cells.length))));
      const [first, end] = [from, to].map((edge) => COLUMNS * Math.max(0, Math.floor((edge - top - TITLE) / PITCH)));
      cells.slice(first, end).forEach((cell, offset) => {
        const row = Math.floor((first + offset) / COLUMNS);
        wanted.set(cell, thumbnail(cell, offset % COLUMNS, top + TITLE + row * PITCH));
      });
    }
    const kept = new Set(wanted.values());
    for (const child of [...sheet.children]) if (!kept.has(child)) child.remove();
    // Only what is out of place is moved, since moving an element would cancel a click on it.
    for (const [place, element] of [...kept].entries()) {
      if (sheet.children[place] !== element) sheet.insertBefore(element, sheet.children[place] ?? null);
    }
    sheet.append(...titles);
    drawn = wanted;
  }

  function reveal() {
    const cell = session.selected;
    const section = cell && layout().find(({ cells }) => cells.includes(cell));
    if (section) {
      const top = section.top + PITCH * Math.floor(section.cells.indexOf(cell) / COLUMNS);
      const lowest = top + TITLE + 1.5 * PITCH - scroller.clientHeight;
      scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, lowest));
    }
    draw();
  }

  const orders = h("div", { class: "group", role: "group", "aria-label": "Order" });
  /** @type {(label: string, order: import("./session.js").Order) => HTMLElement} */
  const choice = (label, order) => {
    const choose = () => {
      session.reorder(order);
      showOrders();
    };
    return button(label, choose, { "aria-pressed": String(session.order.get() === order) });
  };
  const showOrders = () => fill(orders, choice("Hotspot first", "hotspot"), choice("Least certain", "doubt"));
  showOrders();
  // Under a moving slider the hotspot wanders, and each place would fetch a galleryful of pictures.
  session.on(["counts", "saving"], () => session.isTrying || draw());
  session.on(["selection"], reveal);
  // The sheet needs its height before it can be scrolled.
  draw();
  new ResizeObserver(reveal).observe(scroller);
  return h("section", { class: "gallery" }, orders, scroller);
}
