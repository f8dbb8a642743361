import assert from "node:assert/strict";
import fs from "node:fs";
import { slide } from "./browser.mjs";
import {
  decide,
  eventually,
  FIELDS,
  flow,
  fullest,
  holds,
  parseTable,
  press,
  screenshot,
  selected,
  shows,
  wholeView,
} from "./desk.mjs";

const callsOf = (found) => found.figures.filter((figure) => figure.accepted);
const placeOf = ({ x, y }) => ({ x, y });

async function download(page, name) {
  await press(page, "Export");
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).click()]);
  return fs.readFileSync(await file.path(), "utf8");
}

flow("a hotspot is reviewed from the keyboard, and both counts reach every export", async (desk) => {
  const found = desk.withMosaic();
  const [all, inside] = [callsOf(found), callsOf(found).filter((figure) => holds(found.hotspot, figure))];
  assert.ok(inside.length >= 4 && all.length > inside.length);
  await desk.view("results --reviewer first");
  const page = await desk.slideTab();
  assert.deepEqual(await selected(page), placeOf(inside[0]));

  await decide(page, "arr");
  await shows(page, "#hotspot-reviewed", inside.length - 2);
  await page.keyboard.press("z");
  await shows(page, "#hotspot-reviewed", inside.length - 1);
  assert.deepEqual(await selected(page), placeOf(inside[2]));
  await page.keyboard.press("ArrowLeft");
  await shows(page, ".record", /rejected by first/);
  await page.getByLabel("Note").fill("apoptotic body");
  await decide(page, ["Enter"]);
  await screenshot(page, "deciding");
  await page.keyboard.press("ArrowRight");
  await decide(page, "a".repeat(inside.length - 2));
  await shows(page, "#checked", `${inside.length} of ${inside.length} hotspot calls checked`);
  await shows(page, "#done", /No call in the hotspot is left/);

  // A place in the hotspot far from every candidate, clicked first from afar and then at high power.
  const places = [0.3, 0.4, 0.5, 0.6, 0.7].map((along) => ({
    x: found.hotspot.x + along * found.hotspot.width,
    y: found.hotspot.y + found.hotspot.height / 2,
  }));
  const missed = places.find(({ x, y }) =>
    found.figures.every((figure) => Math.hypot(figure.x - x, figure.y - y) > 80),
  );
  const onScreen = await wholeView(page, found);
  await page.keyboard.press("m");
  await page.mouse.click(...onScreen(missed));
  await shows(page, "#messages", /Zoomed in/);
  await page.waitForTimeout(500);
  await page.click(".stage > .glass");
  await shows(page, "#figure h2", "Added figure");
  const added = await selected(page);
  assert.ok(Math.hypot(added.x - missed.x, added.y - missed.y) < 16);
  await shows(page, "#hotspot-reviewed", inside.length);
  await shows(page, "#hotspot-model", inside.length);
  await screenshot(page, "added");
  await page.$eval(".scroller", (gallery) => gallery.scrollTo(0, 0));
  await page.waitForSelector(".thumbnail.r");
  await page.click(".thumbnail.a");
  await decide(page, "r");
  await shows(page, "#whole-reviewed", all.length - 1);

  const csv = await download(page, "Figures as CSV");
  const rows = parseTable(csv);
  const expected = [...all.filter((figure) => !inside.slice(0, 2).includes(figure)), added].map(placeOf);
  const counted = rows.filter((row) => row.counted === "1").map((row) => ({ x: Number(row.x), y: Number(row.y) }));
  assert.deepEqual(counted, expected);
  assert.equal(rows.filter((row) => row.model_call === "1").length, all.length);
  assert.ok(rows.some((row) => row.note === "apoptotic body" && row.status === "rejected" && row.reviewer === "first"));
  assert.ok(rows.every((row) => !row.decision || Math.abs(Date.parse(row.time) - Date.now()) < 600_000));
  await eventually(() => assert.equal(desk.text("results/mosaic/reviewed.csv"), csv));

  const { features } = JSON.parse(await download(page, "GeoJSON for QuPath"));
  const named = (name) => features.filter((feature) => feature.properties.classification.name === name);
  assert.deepEqual(
    ["Mitosis", "Non-mitosis", "Mitosis (unreviewed)"].map((name) => named(name).length),
    [inside.length - 1, 2, all.length - inside.length],
  );
  const measured = named("Hotspot")[0].properties.measurements;
  assert.deepEqual(
    ["model count", "reviewed count", "share reviewed"].map((name) => measured[name]),
    [inside.length, inside.length - 1, 1],
  );

  const summary = await download(page, "Summary of all slides");
  await eventually(() => assert.equal(desk.text("results/summary.csv"), summary));
  const [row] = parseTable(summary);
  const columns = ["mitoses", "reviewed_mitoses", "hotspot_count", "reviewed_hotspot_count", "reviewed_hotspot_share"];
  assert.deepEqual(
    columns.map((name) => Number(row[name])),
    [all.length, all.length - 1, inside.length, inside.length - 1, 1],
  );
  assert.ok(Math.abs(row.reviewed_share - inside.length / all.length) < 1e-4);

  await press(page, "Export");
  await screenshot(page, "export");
  const [report] = await Promise.all([page.waitForEvent("popup"), page.click("text=Printable report")]);
  await shows(
    report,
    "tbody tr",
    new RegExp(`Hotspot${inside.length}${inside.length - 1}\\s+${inside.length} of ${inside.length} \\(100%\\)`),
  );
  await screenshot(report, "report");
  await page.click("#to-slides");
  await shows(page, "#results", /done/);
  await screenshot(page, "slides");
});

flow("the slider moves count and hotspot until review begins, and never overrides a decision", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  const above = (threshold) => found.figures.filter((figure) => figure.score >= threshold);
  const lowest = Math.ceil(found.settings.floor * 100) / 100;
  for (const threshold of [0.95, lowest, 0.8]) {
    await slide(page, threshold);
    await shows(page, "#whole-reviewed", above(threshold).length);
    await shows(page, "#hotspot-reviewed", fullest(above(threshold), found.hotspot));
  }
  assert.ok(!fs.existsSync(desk.path("results/mosaic/review.json")));
  await page.dispatchEvent("#threshold", "change");
  await press(page, "Reset");
  await shows(page, "#whole-reviewed", callsOf(found).length);

  await decide(page, "ar");
  const box = await page.locator("#threshold").boundingBox();
  await page.mouse.click(box.x + box.width - 1, box.y + box.height / 2);
  await shows(page, "#whole-reviewed", above(1).length + 1);
  await page.mouse.click(box.x + 1, box.y + box.height / 2);
  await shows(page, "#whole-reviewed", found.figures.length - 1);
  await shows(page, "#hotspot-reviewed", found.figures.filter((figure) => holds(found.hotspot, figure)).length - 1);
  await shows(page, "#whole-model", callsOf(found).length);
  await shows(page, "#saved", "✓ Saved");
  await page.reload();
  await shows(page, "#whole-reviewed", found.figures.length - 1);
});

flow("the window stays pinned, and the page says when another overtakes it", async (desk) => {
  const found = desk.withMosaic();
  const outside = callsOf(found).filter((figure) => !holds(found.hotspot, figure));
  await desk.view("results");
  const page = await desk.slideTab();
  await decide(page, "r".repeat(found.hotspot.count));
  await shows(page, "#hotspot-reviewed", 0);
  await shows(page, "#overtaken", new RegExp(`${fullest(outside, found.hotspot)} against 0`));
  await wholeView(page, found);
  await screenshot(page, "overtaken");
  await eventually(() => assert.equal(desk.table("results/summary.csv")[0].reviewed_hotspot_overtaken, "true"));
  await page.reload();
  await page.waitForSelector(".thumbnail[aria-current=true]");
  await press(page, "Move there");
  await shows(page, "#hotspot-reviewed", fullest(outside, found.hotspot));
  assert.equal(await page.locator("#overtaken").count(), 0);
});

flow("a drawn region limits the counts and the tissue", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  const onScreen = await wholeView(page, found);
  const corners = [
    [200, 200],
    [3000, 200],
    [3000, 2600],
    [200, 2600],
  ].map(([x, y]) => onScreen({ x, y }));
  await press(page, "Draw region");
  for (const corner of corners) await page.mouse.click(...corner);
  await screenshot(page, "drawing");
  await decide(page, ["Enter"]);
  const [[x, y], , [right, bottom]] = Object.values(desk.json("results/mosaic/review.json").images)[0][0].outline;
  assert.ok(Math.hypot(x - 200, y - 200, right - 3000, bottom - 2600) < 30);
  const region = { x, y, width: right - x, height: bottom - y };
  await shows(page, "#whole-reviewed", callsOf(found).filter((figure) => holds(region, figure)).length);
  await screenshot(page, "region");
  const { whole } = await eventually(() => desk.json("results/mosaic/reviewed.json"));
  const share = whole.tissue_mm2 / ((region.width * region.height) / 16e6);
  assert.ok(share > 0.8 && share < 1.01, `${share}`);

  await press(page, "Clear the region");
  await shows(page, "#whole-reviewed", callsOf(found).length);
  await page.keyboard.press("d");
  await page.mouse.move(...corners[0]);
  await page.mouse.down();
  for (const corner of [...corners.slice(1), corners[0]]) await page.mouse.move(...corner, { steps: 15 });
  await page.mouse.up();
  await shows(page, "#whole-reviewed", callsOf(found).filter((figure) => holds(region, figure)).length);
});

flow("file names, reviewers and notes stay text", async (desk) => {
  const stem = `=<img src=x onerror=alert(1)>"'#?&%41`;
  desk.copy(FIELDS[0], `slides/${stem}.jpg`);
  desk.copy(FIELDS[1], "slides/other.jpg");
  desk.copy(FIELDS[2], "slides/third.jpg");
  desk.run("mitosis detect slides --mpp 0.2274 -o results");
  await desk.view("results");
  const page = await desk.tab();
  await page.click("#results a");
  await shows(page, ".context h1", `${stem}.jpg`);
  await page.fill("#reviewer", "@<u>me</u>");
  await page.keyboard.press("Enter");
  await page.getByLabel("Note").fill("=1+1<script>alert(1)</script>");
  await decide(page, ["Enter", "a", "ArrowLeft"]);
  await shows(page, ".record", /accepted by @<u>me<\/u>/);
  assert.match(await download(page, "Figures as CSV"), /,'@<u>me<\/u>,.*,'=1\+1<script>/);
  await eventually(() => assert.match(desk.text("results/summary.csv"), /'@<u>me/));
  assert.doesNotMatch(
    desk.text(`results/${stem}/reviewed.html`) + desk.text("results/index.html"),
    /<u>|<script|<img src=x/,
  );
  for (const link of ["#to-library", "#to-slides"]) {
    await page.click(link);
    await shows(page, ".sheet", /<img src=x/);
    assert.equal(await page.locator("[onerror]").count(), 0);
  }
});
