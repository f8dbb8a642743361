// A scratch folder with real images, the program running in it, and tabs that must log no errors.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { LAPTOP, launchBrowser, startViewer } from "./browser.mjs";

const { WHYSLIDE, WHYSLIDE_DATA: DATA, WHYSLIDE_SCREENSHOTS: SHOTS } = process.env;
export const FIELDS = ["H03_00Aa", "H03_00Ab", "H03_00Ac"].map((name) => `${DATA}/mitosis/atypia14/images/${name}.jpg`);
export const CMU = `${DATA}/formats/slides/CMU-1-Small-Region.svs`;
export const LUNG = `${DATA}/regions/lung`;
/** Small enough for the window to have somewhere to go on the mosaic. */
export const DETECT = "mitosis detect slides/mosaic.svs -o results --area 0.2";

const scratch = fs.mkdtempSync(path.join(tmpdir(), "whyslide-"));
const browser = await launchBrowser();
after(async () => {
  await browser.close();
  fs.rmSync(scratch, { recursive: true });
});

/** Waits for a check to pass, and fails as it last did. */
export async function eventually(check, seconds = 30) {
  for (const end = Date.now() + 1000 * seconds; ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/** For files without quoted cells. */
export function parseTable(text) {
  const [names, ...rows] = text
    .trim()
    .split("\n")
    .map((line) => line.split(","));
  return rows.map((cells) => Object.fromEntries(names.map((name, index) => [name, cells[index]])));
}

class Desk {
  folder = fs.mkdtempSync(path.join(scratch, "desk-"));
  errors = [];
  viewers = [];

  path = (name) => path.resolve(this.folder, name);
  text = (name) => fs.readFileSync(this.path(name), "utf8");
  json = (name) => JSON.parse(this.text(name));
  table = (name) => parseTable(this.text(name));
  copy = (from, name) => fs.cpSync(this.path(from), this.path(name), { recursive: true });
  move = (from, to) => fs.renameSync(this.path(from), this.path(to));
  run = (line) => execFileSync(WHYSLIDE, line.split(" "), { cwd: this.folder, encoding: "utf8", stdio: "pipe" });

  /** Brings slides/mosaic.svs and its results, which are made once. */
  withMosaic() {
    const made = path.join(scratch, "mosaic");
    if (!fs.existsSync(made)) {
      fs.mkdirSync(this.path("slides"));
      execFileSync("python", [path.join(import.meta.dirname, "mosaic.py"), DATA, this.path("slides/mosaic.svs")]);
      this.run(DETECT);
      fs.cpSync(this.folder, made, { recursive: true });
    }
    this.copy(made, ".");
    return this.json("results/mosaic/mitoses.json");
  }

  async view(line) {
    this.viewer = await startViewer(WHYSLIDE, line.split(" "), this.folder);
    this.viewers.push(this.viewer);
    return this.viewer;
  }

  async tab(hash = "", link = this.viewer.link) {
    this.context ??= await browser.newContext({ viewport: LAPTOP, locale: "en-GB" });
    const page = await this.context.newPage();
    page.on("console", (message) => message.type() === "error" && this.errors.push(message.text()));
    page.on("pageerror", (error) => this.errors.push(String(error.stack)));
    page.on("request", (request) => {
      if (!request.url().startsWith(link) && !/^(data|blob):/.test(request.url())) this.errors.push(request.url());
    });
    await page.goto(link + hash);
    return page;
  }

  async slideTab(name = "mosaic") {
    const page = await this.tab(`#/slide?name=${encodeURIComponent(name)}`);
    await page.waitForSelector(".glass.drawn");
    await page.waitForSelector(".context h1");
    return page;
  }

  /** The browser logs each request that is refused or goes unanswered, which some tests bring about. */
  expectFailedRequests() {
    const others = this.errors.filter((error) => !/^(Failed to load resource|Tile %s failed to load)/.test(error));
    assert.ok(others.length < this.errors.length);
    this.errors = others;
  }
}

export function flow(name, steps) {
  test(name, { timeout: 600_000 }, async () => {
    const desk = new Desk();
    try {
      await steps(desk);
      assert.deepEqual(desk.errors, []);
    } finally {
      await desk.context?.close();
      await Promise.all(desk.viewers.map((viewer) => viewer.stop()));
    }
  });
}

/** For a person to look at. They show real tissue, so they stay out of the repository. */
export async function screenshot(page, name) {
  if (!SHOTS) return;
  await sleep(1200);
  await page.screenshot({ path: path.join(SHOTS, `${name}.png`) });
}

export const shows = (page, selector, wanted) =>
  eventually(async () => {
    const text = await page.textContent(selector, { timeout: 1000 });
    if (wanted instanceof RegExp) assert.match(text, wanted);
    else assert.equal(text, String(wanted));
  });

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export const selected = (page) =>
  page.$eval("#figure", ({ dataset }) => ({ x: Number(dataset.x), y: Number(dataset.y) }));

/** Presses the keys without a pause, and waits until the page says that all is saved. */
export async function decide(page, keys) {
  for (const key of keys) await page.keyboard.press(key);
  await shows(page, "#saved", "✓ Saved");
}

/** Shows the whole image, and gives where a place on it then is on the screen. */
export async function wholeView(page, { width, height }) {
  await page.keyboard.press("w");
  await sleep(1000);
  const box = await page.locator(".stage > .glass").boundingBox();
  const scale = Math.min(box.width / width, box.height / height);
  return ({ x, y }) => [
    box.x + box.width / 2 + (x - width / 2) * scale,
    box.y + box.height / 2 + (y - height / 2) * scale,
  ];
}

export const holds = (window, { x, y }) =>
  x >= window.x && x <= window.x + window.width && y >= window.y && y <= window.y + window.height;

/** The most that any window of this size holds, by trying every left and top edge. */
export function fullest(figures, { width, height }) {
  const count = (x, y) => figures.filter((figure) => holds({ x, y, width, height }, figure)).length;
  return Math.max(0, ...figures.flatMap(({ x }) => figures.map(({ y }) => count(x, y))));
}
