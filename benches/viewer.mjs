// The measuring half of viewer.py: node viewer.mjs PROGRAM RESULTS SIDE_OF_THE_TISSUE

import fs from "node:fs";
import { LAPTOP, launchBrowser, startViewer } from "../tests/browser/browser.mjs";

const [program, results, side] = process.argv.slice(2);
const browser = await launchBrowser();

function report(name, times) {
  const at = (share) => times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1].toFixed(0);
  console.log(`| ${name} | ${times.length} | ${at(0.5)} | ${at(0.95)} |`);
}

/** With a server that has read nothing yet, and a browser that has kept nothing. */
async function afresh(measure) {
  const [viewer, page] = [await startViewer(program, [results]), await browser.newPage({ viewport: LAPTOP })];
  // A new browser window is busy with itself for about a second.
  await page.waitForTimeout(2000);
  await measure(viewer, page);
  await Promise.all([page.close(), viewer.stop()]);
}

/** From the start of the navigation to the frame after the selector matches. */
const shownAfter = (page, selector) =>
  page.evaluate(async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now();
  }, selector);

async function open({ link }, page) {
  await page.goto(`${link}#/slide?name=crowded`, { waitUntil: "commit" });
  return Promise.all([".glass.drawn", "#hotspot-reviewed"].map((selector) => shownAfter(page, selector)));
}

/** Tiles of tissue at every zoom, each asked for once, in a scattered order. */
async function tileTimes({ link }) {
  const times = [];
  for (let shrink = 0; shrink <= 8; shrink += 1) {
    const across = Math.ceil(side / (512 << shrink));
    for (let count = 0; count < Math.min(60, across * across); count += 1) {
      const [place, start] = [(count * 331) % (across * across), performance.now()];
      const tile = await fetch(
        `${link}api/slides/crowded/tiles/${shrink}/${place % across}/${Math.floor(place / across)}`,
      );
      if (!tile.ok || (await tile.arrayBuffer()).byteLength === 0) throw new Error(`no tile at ${tile.url}`);
      times.push(performance.now() - start);
    }
  }
  return times;
}

/** From each event to the end of the frame that shows its effect on the counts, the window and the marks. */
const reactionTimes = (page, kind) =>
  page.evaluate(async (kind) => {
    const [slider, times] = [document.getElementById("threshold"), []];
    const shown = () => document.querySelector(".counts").textContent;
    for (let turn = 0; turn < 40; turn += 1) {
      await new Promise((resolve) => setTimeout(resolve, 150));
      const [before, start] = [shown(), performance.now()];
      if (kind === "slider") {
        slider.value = 0.15 + ((turn * 17) % 80) / 100;
        slider.dispatchEvent(new Event("input", { bubbles: true }));
      } else {
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "r", bubbles: true }));
      }
      while (shown() === before) await new Promise((resolve) => setTimeout(resolve));
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      times.push(performance.now() - start);
    }
    return times;
  }, kind);

const { figures } = JSON.parse(fs.readFileSync(`${results}/crowded/mitoses.json`));
console.log(`${figures.length} figures, Chromium ${browser.version()} without a GPU\n`);
console.log("| in ms | times measured | median | 95th percentile |\n|---|--:|--:|--:|");
const openings = [];
for (let run = 0; run < 5; run += 1) await afresh(async (viewer, page) => openings.push(await open(viewer, page)));
for (const [index, name] of ["first picture", "figures and counts"].entries()) {
  report(
    name,
    openings.map((times) => times[index]),
  );
}
await afresh(async (viewer) => report("a tile of 512 px", await tileTimes(viewer)));
for (const [kind, name] of Object.entries({
  slider: "the slider, with all figures in view",
  key: "a decision, on disk and shown",
})) {
  await afresh(async (viewer, page) => {
    await open(viewer, page);
    report(name, await reactionTimes(page, kind));
  });
}
await browser.close();
