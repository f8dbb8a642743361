// Addresses are relative, so each carries the token that is in the page's own.

export const UNREACHABLE = "the viewer does not answer: start `whyslide view` again, and open its new link";

/**
 * @template T
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<T>}
 */
export async function get(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.ok) return response.json();
  const isOurs = response.headers.get("content-type") === "application/json";
  throw new Error(isOurs ? (await response.json()).error : await response.text());
}

/**
 * @template T
 * @param {string} url
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export const post = (url, body = null) =>
  get(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** @param {Record<string, string | number>} values */
function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).map(([name, value]) => [name, String(value)])));
  return text && `?${text}`;
}

/** @type {(name: string, part: string, values?: Record<string, string | number>) => string} */
export const slideUrl = (name, part, values = {}) => `api/slides/${encodeURIComponent(name)}/${part}${query(values)}`;

/** @type {(name: string, at?: Point) => string} */
export const slideLink = (name, at) => `#/slide${query(at ? { name, x: at.x, y: at.y } : { name })}`;

/** @type {(slide?: string) => string} */
export const libraryLink = (slide) => `#/library${query(slide ? { slide } : {})}`;

/** @type {(about: About, at: Point) => string} */
export const pictureUrl = (about, { x, y }) => slideUrl(about.name, "picture", { x, y, of: about.revision });

/** @type {(slide: string, library: string, index: number) => string} */
export const prototypeUrl = (slide, library, index) => slideUrl(slide, `prototypes/${index}`, { of: library });
