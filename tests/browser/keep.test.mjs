import assert from "node:assert/strict";
import fs from "node:fs";
import { connect, createServer } from "node:net";
import { DETECT, decide, eventually, FIELDS, flow, press, screenshot, selected, shows } from "./desk.mjs";

flow("what the page showed as saved outlives kill -9, and what it could not save it says so of", async (desk) => {
  const { hotspot } = desk.withMosaic();
  const viewer = await desk.view("results");
  const page = await desk.slideTab();
  await decide(page, "rar");
  await viewer.stop("SIGKILL");
  const unsaved = await selected(page);
  await page.keyboard.press("r");
  await shows(page, "#saved", "✕ Not saved");
  await shows(page, "#messages", /Not saved in mosaic.svs/);
  await shows(page, "#hotspot-reviewed", hotspot.count - 2);
  await shows(page, "#trouble", /does not answer/);
  assert.deepEqual(await selected(page), unsaved);
  await screenshot(page, "not-saved");
  await page.close();
  desk.expectFailedRequests();

  await desk.view("results");
  const again = await desk.slideTab();
  await shows(again, "#hotspot-reviewed", hotspot.count - 2);
  assert.deepEqual(await selected(again), unsaved);
  await eventually(() =>
    assert.equal(desk.table("results/summary.csv")[0].reviewed_hotspot_count, `${hotspot.count - 2}`),
  );
});

flow("two tabs see each other's decisions, and each undoes only its own", async (desk) => {
  const { hotspot } = desk.withMosaic();
  await desk.view("results");
  const [first, second] = [await desk.slideTab(), await desk.slideTab()];
  await second.keyboard.press("ArrowRight");
  await second.keyboard.press("ArrowRight");
  await Promise.all([decide(first, "rr"), decide(second, "r")]);
  for (const page of [first, second]) await shows(page, "#hotspot-reviewed", hotspot.count - 3);
  for (const key of "zz") await second.keyboard.press(key);
  await shows(second, "#messages", /nothing of this tab's to undo/);
  for (const page of [first, second]) await shows(page, "#hotspot-reviewed", hotspot.count - 2);
});

flow("decisions outlive a new detection with another model, under an open page", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  await decide(page, "aar");
  const decided = () => desk.table("results/mosaic/reviewed.csv").filter((row) => row.decision);
  const before = await eventually(() => {
    assert.equal(decided().length, 3);
    return decided();
  });
  const gallery = await page.$(".gallery");
  desk.run("review export results -o exported");
  desk.run("mitosis train exported -o other.safetensors --finder-steps 10 --classifier-steps 10");
  desk.run(`${DETECT} --model other.safetensors`);
  assert.notEqual(desk.json("results/mosaic/mitoses.json").model, found.model);
  assert.equal(decided().length, 3);
  for (const { x, y, decision } of before) {
    assert.ok(decided().some((row) => row.decision === decision && Math.hypot(row.x - x, row.y - y) <= 30));
  }
  await eventually(async () => assert.ok(await gallery.evaluate((element) => !element.isConnected)));
  await shows(page, "#whole-reviewed", desk.json("results/mosaic/reviewed.json").whole.reviewed);
});

flow("a moved folder keeps its review, and a moved slide can be pointed to", async (desk) => {
  const { hotspot } = desk.withMosaic();
  // So that the results know this copy of the slide, and no other.
  desk.run(DETECT);
  const viewer = await desk.view("results");
  const page = await desk.slideTab();
  await decide(page, "r");
  await page.close();
  await viewer.stop("SIGINT");
  assert.equal(desk.table("results/summary.csv")[0].reviewed_hotspot_count, `${hotspot.count - 1}`);

  fs.mkdirSync(desk.path("project"));
  for (const name of ["slides", "results"]) desk.move(name, `project/${name}`);
  await desk.view("project/results");
  const together = await desk.slideTab();
  await shows(together, "#hotspot-reviewed", hotspot.count - 1);
  assert.equal(await together.locator("#missing").count(), 0);
  await together.close();

  desk.move("project/slides", "archive");
  await desk.view("project/results");
  const apart = await desk.slideTab();
  await shows(apart, "#missing", /mosaic.svs has moved or changed. It was at .*slides\/mosaic.svs/);
  await decide(apart, "r");
  await apart.click(".examples button");
  await shows(apart, "dialog", /cannot be opened/);
  await apart.keyboard.press("Escape");
  await screenshot(apart, "moved");
  await apart.getByLabel("Where the slide is now").fill(FIELDS[0]);
  await press(apart, "Use this slide");
  await shows(apart, "#messages", /is not the image that these results were made from/);
  desk.expectFailedRequests();
  await apart.getByLabel("Where the slide is now").fill(desk.path("archive"));
  await press(apart, "Use this slide");
  await apart.waitForSelector("#missing", { state: "detached" });
  await shows(apart, "#hotspot-reviewed", hotspot.count - 2);
  assert.equal(await apart.locator("#missing").count(), 0);
});

flow("a stale count says so and is made again, and a mixed table warns", async (desk) => {
  desk.copy(FIELDS[0], "fields/a.jpg");
  desk.copy(FIELDS[1], "fields/b.jpg");
  desk.run("mitosis detect fields --mpp 0.2274 -o results");
  desk.run("mitosis detect fields/b.jpg --mpp 0.2274 --area 0.05 -o results");
  desk.copy(FIELDS[2], "fields/a.jpg");
  await desk.view("results");
  const home = await desk.tab();
  await shows(home, "body", /mixes hotspot areas \(0.05 mm², 2.37 mm²\)/);
  await home.waitForSelector("#redo");
  await screenshot(home, "stale-home");

  const page = await desk.tab("#/slide?name=a");
  await shows(page, "#stale", /This count is stale. The image's file has changed/);
  await screenshot(page, "stale-slide");
  await press(page, "Detect again");
  await page.waitForSelector("#stale", { state: "detached" });
  await home.waitForSelector("#redo", { state: "detached" });
  desk.run(`mitosis detect ${FIELDS[2]} --mpp 0.2274 -o clean`);
  assert.equal(desk.text("results/a/mitoses.csv"), desk.text("clean/H03_00Ac/mitoses.csv"));
});

flow("it works through a tunnel on another port", async (desk) => {
  const { hotspot } = desk.withMosaic();
  const url = new URL((await desk.view("results")).link);
  const tunnel = createServer((near) => {
    const far = connect(Number(url.port), url.hostname);
    near.pipe(far).pipe(near);
    near.on("error", () => far.destroy());
    far.on("error", () => near.destroy());
  }).unref();
  await new Promise((resolve) => tunnel.listen(0, "127.0.0.1", resolve));
  const page = await desk.tab("#/slide?name=mosaic", `http://localhost:${tunnel.address().port}${url.pathname}`);
  await page.waitForSelector(".glass.drawn");
  await page.waitForSelector("#figure");
  await decide(page, "r");
  await shows(page, "#hotspot-reviewed", hotspot.count - 1);
});
