import assert from "node:assert/strict";
import fs from "node:fs";
import { eventually, flow, LUNG, press, screenshot, selected, shows, wholeView } from "./desk.mjs";

/** The colour and opacity that the overlay, or the slide under it, has at a place on the screen. */
const colourAt = (page, selector, [x, y]) =>
  page.$eval(
    selector,
    (canvas, [x, y]) => {
      const copy = new OffscreenCanvas(1, 1).getContext("2d");
      const { left, top } = canvas.getBoundingClientRect();
      copy.drawImage(canvas, Math.round(left - x), Math.round(top - y));
      return [...copy.getImageData(0, 0, 1, 1).data];
    },
    [x, y],
  );
const isCovered = async (page, place) => (await colourAt(page, ".overlay", place))[3] > 0;

flow("the slide zooms, with a true scale bar and layers that lie where they should", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  const onScreen = await wholeView(page, found);
  await screenshot(page, "slide");
  const [glass, tissue] = [onScreen({ x: 5000, y: 3000 }), onScreen({ x: 700, y: 700 })];
  const green = async (place) => (await colourAt(page, ".openseadragon-canvas > canvas", place))[1];
  assert.ok((await green(glass)) > 235 && (await green(tissue)) < 225);

  const bar = await page.locator(".scale-bar").boundingBox();
  const microns = Number((await page.textContent(".scale-bar")).replace(" µm", ""));
  const expected = onScreen({ x: microns / 0.25, y: 0 })[0] - onScreen({ x: 0, y: 0 })[0];
  assert.ok(Math.abs(bar.width - expected) < 1, `${bar.width} against ${expected}`);

  const [x, y] = onScreen(found.figures[0]);
  const edge = onScreen({ x: found.hotspot.x + found.hotspot.width, y: found.hotspot.y + found.hotspot.height / 2 });
  const layers = { Figures: [x + 6, y], Hotspot: edge, Density: [x, y], Tissue: glass };
  await press(page, "Figures");
  await page.click(".controls >> text=Hotspot");
  for (const [key, place] of Object.values(layers).entries()) {
    await eventually(async () => assert.ok(!(await isCovered(page, place))));
    await page.keyboard.press(`${key + 1}`);
    await eventually(async () => assert.ok(await isCovered(page, place), Object.keys(layers)[key]));
    await page.keyboard.press(`${key + 1}`);
  }
  for (const key of "1234") await page.keyboard.press(key);
  await screenshot(page, "layers");
  await page.keyboard.down(" ");
  await eventually(async () => assert.ok(!(await isCovered(page, glass))));
  await page.keyboard.up(" ");

  const sharp = page.waitForResponse((response) => response.url().includes("/tiles/0/") && response.ok());
  await page.mouse.move(x, y);
  for (let turn = 0; turn < 8; turn += 1) {
    await page.mouse.wheel(0, -100);
    await page.waitForTimeout(100);
  }
  await sharp;
  await shows(page, ".scale-bar", /^(5|10|20|50) µm$/);
  await page.waitForTimeout(600);
  const further = page.waitForResponse((response) => response.url().includes("/tiles/") && response.ok());
  for (const key of ["Shift+ArrowLeft", "Shift+ArrowLeft"]) await page.keyboard.press(key);
  await further;
  await page.keyboard.press("?");
  await shows(page, "dialog", /Accept.*Undo/);
  await screenshot(page, "keys");
});

flow("a figure shows its prototypes, their weights and its fade map, and a prototype its slide", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  await press(page, "Least certain");
  const { threshold } = found.settings;
  const byDoubt = found.figures.toSorted((a, b) => Math.abs(a.score - threshold) - Math.abs(b.score - threshold));
  // The first three have fade maps from the detection; the others get theirs now.
  for (const figure of byDoubt.slice(0, 5)) {
    assert.deepEqual(await selected(page), { x: figure.x, y: figure.y });
    const scores = [figure.score, figure.estimated_score].map((score) => score.toFixed(2));
    await shows(page, "#figure", new RegExp(`Model's score${scores[0]}From examples${scores[1]}`));
    const total = figure.prototypes.reduce((sum, { weight }) => sum + Math.abs(weight), 0);
    const shares = figure.prototypes.map(
      ({ id, weight }) => `${id} ${weight > 0 ? "+" : "−"}${Math.round((100 * Math.abs(weight)) / total)}%`,
    );
    const shown = await page.$$eval(".examples li", (items) =>
      items.map((item) => `${item.querySelector("img").alt} ${item.querySelector("b").textContent}`),
    );
    assert.deepEqual(shown.toSorted(), shares.toSorted());
    await eventually(async () => assert.equal(await page.locator(".fade rect").count(), 64));
    if (figure === byDoubt[3]) await screenshot(page, "why");
    await page.keyboard.press("ArrowRight");
  }
  const id = await page.getAttribute(".examples img", "alt");
  await page.click(".examples button");
  await page.waitForSelector(".surroundings.drawn");
  await screenshot(page, "prototype");
  await page.click("text=Open this slide");
  await eventually(async () => assert.equal(`mosaic.svs@${Object.values(await selected(page))}`, id));
});

flow("a patch of a region map shows its shape function", async (desk) => {
  const bags = fs.readFileSync(`${LUNG}/bags.csv`, "utf8").split("\n");
  const training = bags.map((line) => line.split(",")).filter((cells) => cells[3] === "train");
  for (const label of ["tumour", "normal"]) {
    const own = training.filter((cells) => cells[1] === label).slice(0, 12);
    for (const [index, [image]] of own.entries()) desk.copy(`${LUNG}/${image}`, `bags/${label}/${index}.png`);
  }
  desk.run("regions train bags -o regions.safetensors --epochs 15");
  desk.run("regions map bags/tumour/0.png --model regions.safetensors -o results");
  const patches = desk.table("results/0/regions.csv");

  const check = async (line) => {
    await desk.view(line);
    const page = await desk.slideTab("0");
    const onScreen = await wholeView(page, { width: 128, height: 128 });
    const { x, y, score } = patches[6];
    const place = onScreen({ x: Number(x) + 16, y: Number(y) + 16 });
    await eventually(async () => assert.ok(await isCovered(page, place)));
    await page.mouse.click(...place);
    await shows(page, "#patch", new RegExp(`Score ${Number(score).toFixed(2)}.*x ${x}, y ${y}`));
    return page;
  };
  const page = await check("results");
  const curve = await page.getAttribute("#patch .own", "points");
  assert.equal(curve.split(" ").length, 4);
  await screenshot(page, "patch");

  // Results of version 0.1.0 kept no shape functions.
  fs.rmSync(desk.path("results/0/shapes.safetensors"));
  await shows(await check("results"), "#patch .notice", /--region-model/);
  const again = await check("results --region-model regions.safetensors");
  assert.equal(await again.locator("#patch circle").count(), 4);
});
