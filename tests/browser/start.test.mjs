import assert from "node:assert/strict";
import fs from "node:fs";
import { CMU, decide, eventually, FIELDS, flow, press, screenshot, shows } from "./desk.mjs";

flow("a folder of slides is detected in from the page, which asks for the scales that are missing", async (desk) => {
  desk.copy(FIELDS[0], "slides/first.jpg");
  desk.copy(FIELDS[1], "slides/second.jpg");
  desk.copy(CMU, "slides/skin.svs");
  fs.writeFileSync(desk.path("slides/empty.tif"), "");
  await desk.view("slides");
  const page = await desk.tab();
  await shows(page, "#waiting", /empty\.tifThe file is empty.*first\.jpg.*skin\.svs2,220 × 2,9670\.4990/);
  await shows(page, "#start .notice", /2 files state no scale/);
  await screenshot(page, "start");

  await press(page, "Find mitoses");
  assert.equal(await page.locator("#waiting :invalid").count(), 2);
  assert.ok(!fs.existsSync(desk.path("slides/whyslide-results")));
  await page.fill("#all-scales", "0.2274");
  await page.getByLabel("Scale of second.jpg").fill("0.25");
  await press(page, "Find mitoses");
  await eventually(async () => assert.equal(await page.locator("#results a").count(), 3), 120);
  await page.waitForSelector(".running", { state: "detached" });
  await screenshot(page, "slides-after-detection");

  const [damaged, ...rows] = desk.table("slides/whyslide-results/summary.csv");
  assert.deepEqual([damaged.image, damaged.status], ["empty.tif", "failed"]);
  assert.deepEqual(
    rows.map((row) => row.mpp),
    ["0.2274", "0.25", "0.499"],
  );
  desk.run("mitosis detect slides/first.jpg --mpp 0.2274 -o by-hand");
  assert.equal(desk.text("slides/whyslide-results/first/mitoses.csv"), desk.text("by-hand/first/mitoses.csv"));
  await shows(
    page,
    "#results tbody tr:has(a)",
    new RegExp(`^first.jpg${rows[0].hotspot_count}–${rows[0].mitoses}–.*not begun`),
  );
  await page.click("text=first.jpg");
  await shows(page, "#whole-model", rows[0].mitoses);
  await screenshot(page, "field");
  await page.getByLabel("Next slide").waitFor();
  await page.keyboard.press("PageDown");
  await shows(page, ".context h1", "second.jpg");

  await decide(page, "a");
  await press(page, "0.25 µm/px");
  await page.fill("dialog input", "2.274");
  await press(page, "Detect again");
  await shows(page, "dialog", /too coarse/);
  desk.expectFailedRequests();
  await screenshot(page, "scale");
  await page.fill("dialog input", "0.2274");
  await press(page, "Detect again");
  await eventually(() => {
    const { mpp, reviewers } = desk.table("slides/whyslide-results/summary.csv")[2];
    assert.ok(mpp === "0.2274" && reviewers !== "");
  }, 120);
});

flow("a detection can be stopped, keeps what it finished, and goes on later", async (desk) => {
  desk.withMosaic();
  for (const copy of [1, 2, 3, 4, 5]) desk.copy("slides/mosaic.svs", `many/${copy}.svs`);
  await desk.view("many -o out --threads 1");
  const page = await desk.tab();
  await press(page, "Find mitoses");
  await page.waitForSelector("#results a", { timeout: 120_000 });
  await shows(page, ".running", /Detecting: [1-9]\d?%, about .* left/);
  await press(page, "Stop");
  await shows(page, "#progress .notice", /Stopped/);
  await screenshot(page, "stopped");
  const finished = desk.table("out/summary.csv").filter((row) => row.status === "ok");
  assert.ok(finished.length >= 1 && finished.length < 5);
  assert.ok(desk.json("out/1/mitoses.json").figures.some((figure) => figure.prototypes.length > 0));
  assert.equal(await page.locator("#waiting tbody tr").count(), 5 - finished.length);

  await press(page, "Find mitoses");
  await screenshot(page, "detecting");
  await page.waitForSelector("#waiting", { state: "detached", timeout: 180_000 });
  assert.equal(desk.text("out/5/mitoses.csv"), desk.text("results/mosaic/mitoses.csv"));
});
