const { log } = console;
const object = { async method() { return await (await this).value; }, value: "é😀" };
const twice = async (x) => await x + await x;

(async () => {
  log("😀", await object.method(), `${await twice(2)}`, (await [1, 2]).length, await `a${1}`.length);
  await
    null
  log(typeof await (() => 1), -await 2, await new Promise((resolve) => resolve(1)), await await 3);
  log((await object)?.value, await object?.["value"], await /a/.source, await function () {}.name);
  log(await (async () => 5)(), await +"6", await new Map().size, await class {}.name, await 1n, await (1, 2));
  let count = 0;
  log(await count++, await ++count, await void 0, await {}.x, await String.raw`\n`, await new Array);
  for await (const item of [Promise.resolve("x"), "y"]) log(item);
})();
