// Uses the explorer's page as a student would. `run` sets the paths of the programs that write it.

const assert = require("node:assert/strict");
const { execFileSync, execSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const { RUNNER, PUZZLES, SCREENSHOTS } = process.env;
const SAMPLE = fs.readFileSync("examples/js/puzzle.js", "utf8");
const DESKTOP = { width: 1280, height: 720 };
const PHONE = { width: 360, height: 740 };

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "explorer-"));
let browser;

before(async () => {
  browser = await chromium.launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    args: ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"],
  });
});

after(async () => {
  await browser.close();
  fs.rmSync(folder, { recursive: true });
});

/** Opens page.html. The test fails if the page makes an error, or loads anything else. */
async function open(t, options = {}) {
  const page = await browser.newPage({ viewport: DESKTOP, ...options });
  const faults = [];
  page.setDefaultTimeout(10_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => faults.push(message.text()));
  page.on("request", (request) => request.url().endsWith("/page.html") || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.clock.install();
  await page.goto(`file://${folder}/page.html`);
  return page;
}

function explore(t, source, options, name = "puzzle.js") {
  fs.writeFileSync(path.join(folder, name), source);
  const { stderr } = spawnSync(RUNNER, [name, "--html", "page.html"], { cwd: folder, encoding: "utf8" });
  assert.match(stderr, /wrote page.html/);
  return open(t, options);
}

const text = (page, selector) => page.locator(selector).textContent();
const items = (page, id) => page.locator(`#${id} li`).allTextContents();
const stepOf = async (page) => Number((await text(page, "#position")).split(" ")[1]);

async function stepUntil(page, what) {
  for (let left = 100; !(await text(page, "#what")).includes(what); left--) {
    assert.ok(left > 0, `no step says ${what}`);
    await page.keyboard.press("ArrowRight");
  }
}

async function shoot(page, name) {
  if (SCREENSHOTS) await page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`) });
}

test("a step shows the line, the stack, the phase, the queues, the output and the reason", async (t) => {
  const page = await explore(t, SAMPLE);
  await stepUntil(page, "Print: start");
  assert.deepEqual(await items(page, "stack"), ["work (line 2)", "main script (line 12)"]);
  assert.match(await text(page, "#source [aria-current]"), /console.log\("start"\)/);
  assert.match(await text(page, "#source .caller"), /^work\(\)/);

  await stepUntil(page, "Run tick");
  assert.match(await text(page, "#why"), /^Ticks drain before microtasks/);
  assert.deepEqual(await items(page, "ticks"), []);
  assert.deepEqual(await items(page, "microtasks"), [
    '() => console.log("promise") (line 9)',
    "resume work() after await (line 3)",
  ]);
  assert.deepEqual(await items(page, "timers"), ['50 ms () => console.log("timeout") (line 7)']);
  assert.deepEqual(await items(page, "immediates"), ['() => console.log("immediate") (line 8)']);
  assert.deepEqual(await items(page, "output"), ["start", "end of script"]);
  assert.equal(await page.evaluate(() => document.documentElement.scrollHeight), DESKTOP.height);
  await shoot(page, "desktop");

  await stepUntil(page, "Run immediate");
  assert.equal(await text(page, "#ring .current"), "check");
  assert.equal(await text(page, "#centre"), "check\nturn 1\n1 ms");
  await page.keyboard.press("ArrowLeft");
  assert.equal((await items(page, "immediates")).length, 1);
});

test("buttons, keys, the slider and play all move through the steps", async (t) => {
  const page = await explore(t, SAMPLE);
  await page.clock.pauseAt(Date.now() + 60_000);
  const moves = [
    [() => page.click("#next"), 2],
    [() => page.click("#back"), 1],
    [() => page.keyboard.press("ArrowLeft"), 1],
    [() => page.locator("#slider").fill("9"), 10],
    [() => page.locator("#slider").press("ArrowRight"), 11],
    [() => page.keyboard.press("Home"), 1],
    [() => page.click("#play").then(() => page.clock.runFor(3500)), 4],
    [() => page.keyboard.press("P").then(() => page.clock.runFor(3500)), 4],
  ];
  for (const [move, step] of moves) {
    await move();
    assert.equal(await stepOf(page), step, String(move));
  }
  await page.keyboard.press("p");
  await page.clock.runFor(60_000);
  assert.equal(await text(page, "#what"), "The loop ends.");
  assert.equal(await page.getAttribute("#play", "aria-pressed"), "false");
});

test("the quiz can be taken with the keyboard alone", async (t) => {
  const page = await explore(t, SAMPLE, { colorScheme: "dark" });
  for (const key of ["Tab", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  const choices = await page.locator("#choices button").allTextContents();
  assert.equal(choices.length, 5);
  await shoot(page, "quiz");
  const asked = await stepOf(page);
  await page.keyboard.press("ArrowRight");
  assert.equal(await stepOf(page), asked);
  await page.keyboard.press(choices.find((choice) => choice.includes("tick:"))[0]);
  assert.equal(await text(page, "#verdict"), "Right. You have 1 of 1.");

  // The focus is back on Next, and then on the first choice, which is the immediate.
  while (await page.locator("#question").isHidden()) await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  assert.match(await text(page, "#verdict"), /^Not in this run.* 1 of 2/);
  assert.match(await text(page, "#what"), /^Run microtask/);
});

test("on a phone nothing sticks out, and the buttons are big enough", async (t) => {
  const long = `setTimeout(() => console.log("${"long".repeat(80)}"), 500);`;
  const page = await explore(t, SAMPLE + long, { viewport: PHONE, isMobile: true, hasTouch: true });
  const width = () => page.evaluate(() => document.documentElement.scrollWidth);
  await page.tap("#quiz");
  assert.equal(await width(), PHONE.width);
  for (const button of await page.locator("button").all()) {
    const box = await button.boundingBox();
    assert.ok(box.width >= 44 && box.height >= 44, await button.textContent());
  }
  await page.tap("#choices button >> nth=0");
  await shoot(page, "phone");
  await page.keyboard.press("End");
  assert.equal(await width(), PHONE.width);
  await page.locator("#ring").scrollIntoViewIfNeeded();
  await shoot(page, "phone-ring");
});

test("the script's text stays text", async (t) => {
  const markup = "</script><!--<script><img src=x onerror=window.hit=1>&amp; {data} \u2028";
  const source = `const f = { ${JSON.stringify(markup)}() { console.log(f.name); throw f.name; } }[${JSON.stringify(markup)}];
    setImmediate(f);`;
  const page = await explore(t, source, {}, "<b>.js");
  await page.keyboard.press("End");
  assert.deepEqual(await items(page, "output"), [markup]);
  assert.equal(await text(page, "h1"), "<b>.js");
  assert.ok((await text(page, "#source")).includes(markup));
  assert.match(await text(page, "#notes"), /Uncaught '<\/script>/);
  assert.equal(await page.locator("img, h1 b").count(), 0);
  assert.equal(await page.evaluate(() => window.hit), undefined);
});

test("a race is told at the end, and when the quiz gets the other order", async (t) => {
  const page = await explore(t, "setTimeout(console.log, 0, 1); setImmediate(console.log, 2);");
  assert.ok(await page.locator("#notes").isHidden());
  await page.keyboard.press("End");
  assert.match(await page.locator("#notes").innerText(), /^Race:/);
  await page.keyboard.press("q");
  assert.ok(await page.locator("#notes").isHidden());
  await page.click("#choices >> text=immediate");
  assert.ok(await page.locator("#notes").isVisible());
});

test("every Rust puzzle has a page with its source and its output", async (t) => {
  const run = (...args) => execFileSync(PUZZLES, args, { cwd: folder, encoding: "utf8" });
  const names = run().split("\n\n")[0].split("\n").map((line) => line.split(" ")[0]);
  assert.ok(names.includes("thenable"));
  for (const name of names) {
    const labels = run(name).trim().split("\n").slice(1).map((row) => row.split(" ").at(-1));
    run(name, "--html", "page.html");
    const page = await open(t);
    await stepUntil(page, "Print:");
    assert.match(await text(page, "#source [aria-current]"), /say\(/, name);
    if (name === "seven-phases") await shoot(page, "rust");
    await page.keyboard.press("End");
    assert.deepEqual(await items(page, "output"), labels, name);
  }
});
