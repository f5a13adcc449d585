// browser.js URL [SCREENSHOT]: uses webapp's page in headless Chromium, and prints what it saw as JSON.

const { execSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const [url, screenshot] = process.argv.slice(2);

(async () => {
  const browser = await chromium.launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
  });
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  await page.goto(url);
  await page.waitForFunction(() => Number(document.querySelector("#tick").value.slice(5)) >= 2);
  await page.waitForSelector("li");
  await page.fill("#text", "<b>é</b>");
  await page.click("button");
  await page.waitForSelector("li + li");
  const seen = await page.evaluate(async () => {
    const user = await (await fetch("/users/7")).json();
    const css = await fetch("/static/un été.css");
    const length = (await css.text()).length;
    const protocol = (name) => performance.getEntriesByName(new URL(name, location).href)[0].nextHopProtocol;
    return {
      page: protocol("/"),
      user: [protocol("/users/7"), user],
      css: [css.headers.get("content-encoding"), length],
      echoes: [...document.querySelectorAll("li")].map((item) => item.textContent),
    };
  });
  if (screenshot) await page.screenshot({ path: screenshot });
  console.log(JSON.stringify({ ...seen, errors }));
  await browser.close();
})();
