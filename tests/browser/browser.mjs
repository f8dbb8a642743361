// Starts the real program and a headless Chromium. The benchmark uses this too.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

// Unlike `import`, this looks in NODE_PATH, so nothing need be installed in the checkout.
const { chromium } = createRequire(import.meta.url)("playwright-core");

export const LAPTOP = { width: 1366, height: 768 };

export const launchBrowser = () => chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });

export async function startViewer(program, words, cwd) {
  const child = spawn(program, ["view", "--no-open", ...words], { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(child, "close");
  let errors = "";
  child.stderr.on("data", (text) => {
    errors += text;
  });
  const [link] = await Promise.race([once(createInterface(child.stdout), "line"), ended.then(() => [null])]);
  if (!link) throw new Error(errors);
  const stop = (signal = "SIGKILL") => {
    child.kill(signal);
    return ended;
  };
  return { link, stop, pid: child.pid };
}

/** Moves the slider as a hand does, without letting go. */
export const slide = (page, value) =>
  page.$eval(
    "#threshold",
    (slider, value) => {
      slider.value = value;
      slider.dispatchEvent(new Event("input", { bubbles: true }));
    },
    value,
  );
