// What the top bar shows of a slide.

import { get, post, slideLink, slideUrl } from "../api.js";
import { attempt, button, dialog, fill, h, notice, reason, sentence } from "../dom.js";
import { SCALES } from "../start.js";

/** @typedef {import("./session.js").Session} Session */

/** @param {string} name */
function neighbours(name) {
  const links = h("span", { class: "neighbours" });
  attempt(async () => {
    /** @type {Catalogue} */
    const { rows } = await get("api/catalogue");
    const names = rows.filter((row) => row.model || row.region_model).map((row) => row.folder);
    /** @type {(step: number, sign: string, label: string) => HTMLElement} */
    const link = (step, sign, label) => {
      const other = names[names.indexOf(name) + step];
      return h(
        "a",
        { class: "button neighbour", href: other && slideLink(other), title: label, "aria-label": label },
        sign,
      );
    };
    fill(links, names.length > 1 && [link(-1, "‹", "Previous slide"), link(1, "›", "Next slide")]);
  });
  return links;
}

/** @type {(name: string, mpp: number) => HTMLElement} */
function scaleButton(name, mpp) {
  const shown = Number(mpp.toFixed(4));
  const ask = () => {
    const [scale, refusal] = [h("input", { type: "number", ...SCALES, required: true, value: shown }), h("div")];
    /** @param {SubmitEvent} event */
    const detect = (event) => {
      event.preventDefault();
      return post(slideUrl(name, "scale"), scale.valueAsNumber).then(
        () => location.assign("#/"),
        (error) => fill(refusal, notice(sentence(reason(error)))),
      );
    };
    const fields = [h("label", {}, "µm per pixel ", scale), h("button", { class: "primary" }, "Detect again")];
    const why = "If the scale was mistyped, the model can look again at the right one. Decisions are kept.";
    dialog("Scale", h("p", {}, why), h("form", { class: "actions", onsubmit: detect }, fields), refusal);
  };
  return button(`${shown} µm/px`, ask, { title: "Correct the scale" });
}

/** @param {Session} session */
function savedSign(session) {
  const sign = h("span", { id: "saved", role: "status" });
  session.on(["saving"], () => {
    const state = session.unsaved.size > 0 ? "Saving…" : session.hasFailed ? "✕ Not saved" : "✓ Saved";
    sign.textContent = state;
    sign.classList.toggle("failed", session.hasFailed);
  });
  return sign;
}

/** @param {string} name */
function exportMenu(name) {
  /** @type {(label: string, file: string) => HTMLElement} */
  const download = (label, file) =>
    h("a", { href: slideUrl(name, `exports/${file}`), download: `${name}-${file}` }, label);
  const menu = h(
    "div",
    { id: "exports", popover: true },
    h("a", { href: slideUrl(name, "exports/reviewed.html"), target: "_blank" }, "Printable report"),
    download("Figures as CSV", "reviewed.csv"),
    download("GeoJSON for QuPath", "reviewed.geojson"),
    h("a", { href: "api/summary.csv", download: "summary.csv" }, "Summary of all slides"),
  );
  menu.addEventListener("click", () => menu.hidePopover());
  const place = () => {
    menu.style.left = `${opener.getBoundingClientRect().left}px`;
  };
  const opener = button("Export", place, { popovertarget: "exports" });
  return [opener, menu];
}

/** @type {(about: About, session: Session | null, help: () => unknown) => import("../dom.js").Child[]} */
export function slideHeader(about, session, help) {
  const title = [neighbours(about.name), h("h1", { title: about.last_seen }, about.identity.image)];
  const review = session
    ? [
        savedSign(session),
        scaleButton(about.name, session.record.mpp.x),
        button("Undo", () => session.undo(), { title: "Key: Z" }),
        ...exportMenu(about.name),
      ]
    : [];
  return [...title, ...review, button("Keys", help, { title: "Key: ?" })];
}
