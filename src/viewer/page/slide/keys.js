// The keyboard. One table makes both the keys and their help.

import { attempt, dialog, h, table } from "../dom.js";
import { COLUMNS } from "./gallery.js";
import { LAYERS } from "./stage.js";

/** @typedef {{ keys: string[], shown: string, does: string, repeats?: boolean, act: (place: number) => unknown }} Binding */

const ARROWS = ["arrowleft", "arrowright", "arrowup", "arrowdown"];

/** @type {(stage: import("./stage.js").Stage, session: import("./session.js").Session | null) => Binding[]} */
function bindings(stage, session) {
  /** @type {Binding[]} */
  const deciding = session
    ? [
        { keys: ["a"], shown: "A", does: "Accept, and go to the next unchecked", act: () => session.decide("mitosis") },
        {
          keys: ["r"],
          shown: "R",
          does: "Reject, and go to the next unchecked",
          act: () => session.decide("non-mitosis"),
        },
        {
          keys: ["backspace", "delete"],
          shown: "Backspace",
          does: "Take the decision back",
          act: () => session.decide(null),
        },
        { keys: ["n"], shown: "N", does: "Write a note", act: () => document.getElementById("note")?.focus() },
        { keys: ["z"], shown: "Z", does: "Undo", act: () => session.undo() },
        {
          keys: ARROWS,
          shown: "← → ↑ ↓",
          does: "Step through the gallery",
          repeats: true,
          act: (place) => session.step([-1, 1, -COLUMNS, COLUMNS][place]),
        },
        {
          keys: ["m"],
          shown: "M",
          does: "Add a missed figure with a click (or Shift-click)",
          act: () => stage.use("add"),
        },
        { keys: ["d"], shown: "D", does: "Draw a region to count in", act: () => stage.use("region") },
        { keys: ["s"], shown: "S", does: "Mark what is in view as searched", act: () => stage.markViewSearched() },
        { keys: ["h"], shown: "H", does: "Show the hotspot", act: () => stage.showHotspot() },
        {
          keys: ["enter", "escape"],
          shown: "Enter Esc",
          does: "Finish or cancel a drawing",
          act: (place) => (place === 0 ? stage.finishRegion() : stage.use(null)),
        },
      ]
    : [];
  return [
    ...deciding,
    {
      keys: ARROWS.map((arrow) => `shift+${arrow}`),
      shown: "Shift ← → ↑ ↓",
      does: "Move the view by one field",
      act: (place) => stage.zoom.moveBy([-1, 1, 0, 0][place], [0, 0, -1, 1][place]),
    },
    { keys: ["w"], shown: "W", does: "Show the whole slide", act: () => stage.showAll() },
    {
      keys: ["-", "+", "="],
      shown: "+ −",
      does: "Zoom",
      repeats: true,
      act: (place) => stage.zoom.zoomBy(place === 0 ? 1 / 1.5 : 1.5),
    },
    {
      keys: ["1", "2", "3", "4", "5"],
      shown: "1–5",
      does: "Switch a layer",
      act: (place) => stage.toggle(LAYERS[place]),
    },
    { keys: [" "], shown: "Space", does: "Hold to hide all marks", act: () => stage.lookBeneath(true) },
    {
      keys: ["pageup", "pagedown"],
      shown: "PgUp PgDn",
      does: "Go to the previous or next slide",
      act: (place) => document.querySelectorAll("a.neighbour")[place]?.dispatchEvent(new MouseEvent("click")),
    },
  ];
}

/**
 * Listens until the page is left, and gives the function that shows the help.
 * @param {import("./stage.js").Stage} stage
 * @param {import("./session.js").Session | null} session
 * @param {AbortSignal} signal
 */
export function listenToKeys(stage, session, signal) {
  /** @param {Binding} binding */
  const line = ({ shown, does }) => [h("span", {}, ...shown.split(" ").map((key) => h("kbd", {}, key))), does];
  /** @type {() => unknown} */
  const help = () => dialog("Keys", table([], all.map(line), { class: "keys" }));
  const all = [...bindings(stage, session), { keys: ["?"], shown: "?", does: "This list", repeats: false, act: help }];

  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const [plain, target] = [event.key.toLowerCase(), /** @type {Element} */ (event.target)];
    const key = event.shiftKey && ARROWS.includes(plain) ? `shift+${plain}` : plain;
    const isSlider = target.matches("[type=range]") && !ARROWS.includes(key);
    const isTyping = target.matches("input, select") && !isSlider;
    const isPressing = ["enter", " "].includes(key) && target.matches("a, button, summary");
    const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
    const binding = all.find(({ keys }) => keys.includes(key));
    if (!binding || isTyping || isPressing || isShortcut || document.querySelector("dialog")) return;
    event.preventDefault();
    // A key held down must not decide figures that nobody saw.
    if (!event.repeat || binding.repeats) attempt(() => binding.act(binding.keys.indexOf(key)));
  };
  addEventListener("keydown", press, { signal });
  addEventListener("keyup", (event) => event.key === " " && stage.lookBeneath(false), { signal });
  addEventListener("blur", () => stage.lookBeneath(false), { signal });
  // A button that was clicked would otherwise be pressed again by Space and Enter.
  /** @param {MouseEvent} event */
  const release = ({ detail, target }) => detail > 0 && /** @type {Element} */ (target).closest("button")?.blur();
  addEventListener("click", release, { signal, capture: true });
  return help;
}
