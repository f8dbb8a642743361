import { get, slideLink, slideUrl } from "./api.js";
import { dialog, fixed, h, hint } from "./dom.js";
import { RING, stroke } from "./slide/overlay.js";
import { Zoom } from "./zoom.js";

/**
 * Shows a prototype in its own slide, over the page, so that the reviewer keeps their place.
 * @param {{ origin: Source, label: Label, score: number }} prototype
 * @param {string} picture
 */
export async function openPrototype({ origin, label, score }, picture) {
  /** @type {string | null} */
  const name = await get(`api/holder/${encodeURIComponent(origin.fingerprint)}`);
  const facts = `${label ?? "unverified"} · score ${fixed(score, 2)} · x ${fixed(origin.at.x)}, y ${fixed(origin.at.y)}`;
  const title = `A prototype in ${origin.image}`;
  if (name === null) {
    const why = "Its slide cannot be opened from these results, so only the library's own picture can be shown.";
    dialog(title, h("img", { class: "enlarged", src: picture, alt: "The prototype" }), hint(facts), hint(why));
    return;
  }
  /** @type {About} */
  const about = await get(slideUrl(name, "about"));
  const [holder, link] = [
    h("div", { class: "surroundings" }),
    h("a", { href: slideLink(name, origin.at) }, "Open this slide"),
  ];
  const box = dialog(title, holder, hint(`${facts} · `, link));
  const zoom = new Zoom(holder, about, { navigator: false });
  box.addEventListener("close", () => zoom.close());
  zoom.paint = ({ context, frame, scale }) => {
    const [ring, radius] = [new Path2D(), Math.max(8, (RING / (zoom.mpp ?? 1)) * scale)];
    ring.arc((origin.at.x - frame.x) * scale, (origin.at.y - frame.y) * scale, radius, 0, 2 * Math.PI);
    stroke(context, ring, { colour: "#ffe14d", halo: "#000", width: 2.5 });
  };
  await zoom.opened;
  zoom.visit(origin.at);
}
