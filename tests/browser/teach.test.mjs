import assert from "node:assert/strict";
import { decide, eventually, flow, holds, press, screenshot, selected, shows } from "./desk.mjs";

const idsIn = (found) => new Set(found.figures.flatMap((figure) => figure.prototypes.map(({ id }) => id)));

flow("the library is curated, with the fidelity before and after", async (desk) => {
  const found = desk.withMosaic();
  const survey = () => JSON.parse(desk.run("review library results --json"));
  const before = survey();
  await desk.view("results");
  const page = await desk.slideTab();
  const id = async () => `mosaic.svs@${Object.values(await selected(page))}`;
  for (let known = new Set(before.prototypes.map(({ id }) => id)); known.has(await id()); ) {
    await page.keyboard.press("ArrowRight");
  }
  const promoted = await id();
  await decide(page, ["a", "ArrowLeft"]);
  await press(page, "Promote to the library");
  await page.click("#to-library");

  const [removed, relabelled] = before.prototypes.filter((one) => one.supports).toSorted((a, b) => b.uses - a.uses);
  const card = ({ id }) => `[data-id="${id}"]`;
  const uses = found.figures.filter((figure) => figure.prototypes.some(({ id }) => id === removed.id)).length;
  await shows(page, card(removed), new RegExp(`Reach${Math.round(100 * removed.reach)}%Used${uses}×`));
  await page.click(`${card(removed)} >> text=Remove`);
  await page.selectOption(`${card(relabelled)} select`, "non-mitosis");
  await shows(page, ".pending", /3 changes/);
  await screenshot(page, "library");
  await press(page, "Refit…");
  await shows(page, "#comparison", new RegExp(`R² of the scores${before.fidelity.r2.toFixed(3)}`));
  const preview = await page.textContent("#comparison b");
  await screenshot(page, "refit");
  assert.equal(survey().library, before.library);
  await press(page, "Use this library");
  await shows(page, ".sheet > .notice", /1 prototype has a label or a review that contradicts/);

  const after = survey();
  assert.equal(after.fidelity.r2.toFixed(3), preview);
  assert.equal(await page.getAttribute(".prototype.conflict", "data-id"), relabelled.id);
  assert.equal(after.prototypes.find(({ id }) => id === promoted).label, "mitosis");
  const explained = desk.json("results/mosaic/mitoses.json");
  assert.ok(idsIn(found).has(removed.id) && !idsIn(explained).has(removed.id));
  // A prototype may weigh too little to be cited, so the promoted one need not be.
  const cited = after.prototypes.filter(({ uses }) => uses > 0).map(({ id }) => id);
  assert.deepEqual(idsIn(explained), new Set(cited));
});

flow("a review becomes a dataset that training and fitting take", async (desk) => {
  const found = desk.withMosaic();
  await desk.view("results");
  const page = await desk.slideTab();
  await page.keyboard.press("s");
  await shows(page, "#messages", /Zoom in/);
  await decide(page, `r${"a".repeat(found.hotspot.count - 1)}`);
  await press(page, "Yes, all of it");
  const others = found.figures.filter((figure) => !holds(found.hotspot, figure) && figure.accepted).slice(0, 8);
  await eventually(async () => {
    if ((await selected(page)).x !== others[0].x) await page.keyboard.press("ArrowRight");
    assert.equal((await selected(page)).x, others[0].x);
  });
  await decide(page, "a".repeat(others.length));
  await page.click("#to-slides");
  await press(page, "Teach the model…");
  await press(page, "Write the dataset");
  await shows(page, "#dataset", /results\/dataset-1$/);
  await screenshot(page, "teach");

  const labels = desk.table("results/dataset-1/points.csv").map((point) => point.label);
  assert.deepEqual(labels.toSorted(), [
    ...Array(found.hotspot.count - 1 + others.length).fill("mitosis"),
    "non-mitosis",
  ]);
  assert.match(desk.run("prototypes fit results/dataset-1 -o library.safetensors"), /\d+ prototypes/);
  assert.match(
    desk.run("mitosis train results/dataset-1 -o model.safetensors --finder-steps 3 --classifier-steps 3"),
    /Model:/,
  );
});
