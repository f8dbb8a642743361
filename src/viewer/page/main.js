import { get } from "./api.js";
import { attempt, byId, fill, h, reason, remembered, sentence } from "./dom.js";
import { showHome } from "./home.js";
import { showLibrary } from "./library.js";
import { showSlide } from "./slide/page.js";

/** @type {Promise<Viewer>} */
const viewer = get("api/viewer");
let visit = new AbortController();

async function route() {
  visit.abort();
  visit = new AbortController();
  const [{ signal }, { pathname, searchParams }] = [visit, new URL(location.hash.slice(1) || "/", location.origin)];
  // A page that is left while it loads goes on filling elements that are no longer shown.
  const [page, context] = [h("div", { class: "page" }), h("div", { class: "context" })];
  fill(byId("page"), page);
  fill(byId("context"), context);
  for (const box of document.querySelectorAll("dialog")) box.close();
  byId("to-slides").ariaCurrent = pathname === "/" ? "page" : null;
  byId("to-library").ariaCurrent = pathname === "/library" ? "page" : null;
  byId("to-library").setAttribute("href", "#/library");
  document.title = "whyslide";
  try {
    if (pathname === "/slide") await showSlide(page, context, searchParams, signal);
    else if (pathname === "/library") await showLibrary(page, searchParams.get("slide"));
    else await showHome(page, await viewer, signal);
  } catch (error) {
    const back = h("a", { href: "#/" }, "Back to the slides");
    fill(
      page,
      h("div", { class: "empty" }, h("h1", {}, "This cannot be shown"), h("p", {}, sentence(reason(error))), back),
    );
  }
}

async function askWhoReviews() {
  const [input, usual] = [/** @type {HTMLInputElement} */ (byId("reviewer")), (await viewer).reviewer];
  const name = remembered("reviewer", usual);
  input.value = name.get();
  input.addEventListener("change", () => {
    input.value = input.value.trim() || usual;
    name.set(input.value);
    input.blur();
  });
}

addEventListener("hashchange", route);
attempt(askWhoReviews);
route();
