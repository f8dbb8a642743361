// Building blocks. Text only ever becomes text nodes and attribute values, never markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} Attributes */

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  const present = children.flat().filter((child) => child !== null && child !== undefined && child !== false);
  return present.map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes A function named `onclick` listens for clicks, and so on.
 * @param {(Child | Child[])[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), (event) => attempt(() => value(/** @type {never} */ (event))));
    } else if (value !== null && value !== undefined && value !== false) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export const h = (tag, attributes = {}, ...children) => dress(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: (Child | Child[])[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(element: Element, ...children: (Child | Child[])[]) => void} */
export const fill = (element, ...children) => element.replaceChildren(...nodes(children));

/** @type {(label: Child | Child[], onclick: () => unknown, attributes?: Attributes) => HTMLButtonElement} */
export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** @param {string} id Of an element in `index.html`. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** A message may also start with a file's name, which must keep its case. */
const OPENING = /^(an?|at|cannot|its?|left|no|nobody|that|the|there|these|warning:) /;

/** @param {string} text One of the server's messages, which start in lower case. */
export const sentence = (text) =>
  text.replace(OPENING, (word) => word[0].toUpperCase() + word.slice(1)) + (text.endsWith(".") ? "" : ".");

/**
 * An error stays until it is dismissed.
 * @param {string} text
 * @param {"news" | "error"} kind
 */
export function tell(text, kind = "news") {
  const [messages, close] = [byId("messages"), () => message.remove()];
  const message = h("div", { class: `message ${kind}`, role: kind === "error" ? "alert" : "status" });
  fill(message, h("span", {}, text), button("✕", close, { class: "plain", "aria-label": "Dismiss" }));
  const others = [...messages.children].filter((other) => other.textContent !== message.textContent);
  fill(messages, others.slice(-3), message);
  if (kind === "news") setTimeout(close, 5000);
}

/**
 * Runs an action of the user's, and shows why if it fails.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    tell(sentence(reason(error)), "error");
  }
}

/**
 * Repeats a check until the page is left. A check that fails is simply made again.
 * @param {() => Promise<unknown>} check
 * @param {() => number} pause In milliseconds.
 * @param {AbortSignal} signal
 */
export async function repeat(check, pause, signal) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, pause()));
    if (signal.aborted) return;
    await check().catch(() => undefined);
  }
}

/** @type {(title: string, ...children: (Child | Child[])[]) => HTMLDialogElement} */
export function dialog(title, ...children) {
  const box = h("dialog", { "aria-label": title });
  box.addEventListener("close", () => box.remove());
  const close = button("✕", () => box.close(), { class: "plain", "aria-label": "Close" });
  fill(box, h("div", { class: "title" }, h("h2", {}, title), close), ...children);
  document.body.append(box);
  box.showModal();
  return box;
}

const NUMBERS = [0, 1, 2, 3, 4].map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      signDisplay: "negative",
    }),
);

/** @type {(value: number | null, digits?: number) => string} */
export const fixed = (value, digits = 0) => (value === null ? "–" : NUMBERS[digits].format(value));

/** @param {number} share Rounded down, so that 100% means all. */
export const percent = (share) => `${Math.floor(100 * share + 1e-9)}%`;

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${fixed(count)} ${count === 1 ? one : many}`;

/** @type {(share: number, label: string) => HTMLElement} */
export const meter = (share, label) => h("progress", { value: share, "aria-label": label });

/** @type {(...children: (Child | Child[])[]) => HTMLElement} */
export const hint = (...children) => h("p", { class: "hint" }, ...children);

/** @type {(...children: (Child | Child[])[]) => HTMLElement} */
export const notice = (...children) => h("div", { class: "notice" }, ...children);

/** @type {(heads: Child[], rows: Child[][], attributes?: Attributes) => HTMLTableElement} */
export function table(heads, rows, attributes = {}) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const line = (tag, cells) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const body = rows.map((row) => line("td", row));
  return h("table", attributes, h("thead", {}, line("th", heads)), h("tbody", {}, body));
}

/**
 * A value that lasts as long as the tab does.
 * @template T
 * @param {string} key
 * @param {T} initial
 * @returns {{ get: () => T, set: (value: T) => void }}
 */
export function remembered(key, initial) {
  // The path holds the token, so another viewer on the same port starts afresh.
  const name = `${location.pathname} ${key}`;
  return {
    get: () => JSON.parse(sessionStorage.getItem(name) ?? JSON.stringify(initial)),
    set: (value) => sessionStorage.setItem(name, JSON.stringify(value)),
  };
}
