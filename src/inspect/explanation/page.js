// The explorer. Whatever comes from the recording enters the page as text, never as markup.

/**
 * @typedef {[name: string, file: string, line: number]} Frame
 * @typedef {[work: number, dueMs: number | null, isReferenced: boolean]} Waiting
 * @typedef {{ listed: Waiting[], unlisted: number }} Contents
 *
 * @typedef {object} Step
 * @property {number} turn
 * @property {string | null} phase
 * @property {number} ms
 * @property {string} what
 * @property {string} why
 * @property {number | null} runs The work that the loop takes up in this step.
 * @property {string | null} prints
 * @property {Frame[]} stack Innermost first.
 * @property {(Contents | null)[]} queues A queue that has not changed is null.
 *
 * @typedef {object} Recording
 * @property {string} title
 * @property {string[]} notes
 * @property {[file: string, lines: string[]][]} sources
 * @property {string} file The one that most steps are in.
 * @property {string[]} queues
 * @property {{ kind: string, label: string, entry: string }[]} works
 * @property {Step[]} steps
 *
 * @typedef {{ text: string, isRight: boolean }} Choice
 */

const PHASES = ["timers", "pending", "idle", "prepare", "poll", "check", "close"];
/** @type {Record<string, string>} */
const HINTS = {
  ticks: "after a callback",
  microtasks: "after the ticks",
  timers: "timers phase",
  pending: "pending phase",
  immediates: "check phase",
  closing: "close phase",
  handles: "I/O, watchers",
};
const PLAY_MS = 1100;
const CHOICES_PER_QUEUE = 3;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const slider = /** @type {HTMLInputElement} */ (byId("slider"));

/** @type {Recording} */
const { title, notes, sources, file: mainFile, queues, works, steps } = JSON.parse(byId("data").textContent ?? "");
const last = steps.length - 1;
const files = new Map(sources);

/** Each step's queues, with the unchanged ones filled in. @type {Contents[][]} */
const contents = [];
for (const step of steps) {
  contents.push(step.queues.map((queue, index) => queue ?? contents[contents.length - 1][index]));
}

let at = 0;
/** @type {string | undefined} */
let shownFile;
/** @type {number | undefined} */
let player;
/**
 * It is undefined while the quiz is off. Only the first answer for each step counts.
 * @type {{ answers: Map<number, boolean>, choices: Choice[] } | undefined}
 */
let quiz;

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function drawFixedParts() {
  document.title = `${title} – phaseloop explorer`;
  byId("title").textContent = title;
  byId("notes").append(...notes.map((note) => element("p", "", note)));
  slider.max = String(last);
  for (const name of queues) {
    const list = element("ol", "scrolls");
    list.id = name;
    list.setAttribute("aria-label", name);
    const heading = name[0].toUpperCase() + name.slice(1);
    const hint = element("small", "", HINTS[name]);
    byId("queues").append(element("section", "", element("h2", "", heading, hint), list));
  }
  PHASES.forEach((phase, index) => {
    placeOnRing(element("span", "phase", phase), index).id = `phase-${phase}`;
    const arrow = placeOnRing(element("span", "arrow", "►"), index + 0.5);
    arrow.style.rotate = `${(index + 0.5) / PHASES.length}turn`;
  });
}

/**
 * @param {HTMLElement} label
 * @param {number} position In phases, clockwise from the top.
 */
function placeOnRing(label, position) {
  const angle = (2 * Math.PI * position) / PHASES.length;
  label.style.left = `${50 + 36.5 * Math.sin(angle)}%`;
  label.style.top = `${50 - 36.5 * Math.cos(angle)}%`;
  return byId("ring").appendChild(label);
}

function draw() {
  const step = steps[at];
  slider.value = String(at);
  slider.setAttribute("aria-valuetext", `${at + 1} of ${last + 1}: ${step.what}`);
  byId("position").textContent = `Step ${at + 1} of ${last + 1}, ${step.phase ?? "main"}`;
  byId("back").ariaDisabled = String(at === 0);
  byId("next").ariaDisabled = String(at === last);
  byId("what").textContent = step.what;
  byId("why").textContent = step.why;
  byId("notes").hidden = at < last || notes.length === 0;
  drawSource(step.stack);
  drawStack(step.stack);
  drawRing(step);
  queues.forEach(drawQueue);
  drawOutput();
}

/** @param {Frame[]} stack */
function drawSource(stack) {
  const pane = byId("source");
  const file = stack[0]?.[1] ?? shownFile ?? mainFile;
  if (file !== shownFile) {
    shownFile = file;
    byId("file").textContent = file;
    const missing = "This file was not found. Pass its text to Explanation::source.";
    pane.replaceChildren(files.has(file) ? "" : missing);
    files.get(file)?.forEach((line) => pane.append(element("div", "", line)));
  }
  for (const marked of pane.querySelectorAll(".caller, [aria-current]")) {
    marked.className = "";
    marked.removeAttribute("aria-current");
  }
  const [running, ...callers] = stack
    .filter((frame) => frame[1] === file)
    .map(([, , line]) => /** @type {HTMLElement | undefined} */ (pane.children[line - 1]));
  callers.forEach((line) => line?.classList.add("caller"));
  if (running) {
    running.setAttribute("aria-current", "step");
    const top = running.offsetTop - pane.scrollTop;
    if (top < 0 || top + running.offsetHeight > pane.clientHeight) {
      pane.scrollTop = running.offsetTop - pane.clientHeight / 3;
    }
  }
}

/** @param {Frame[]} stack */
function drawStack(stack) {
  const frames = stack.map(([name, file, line]) => {
    const place = file === shownFile ? `line ${line}` : `${file}:${line}`;
    return element("li", "", `${name} (${place})`);
  });
  byId("stack").replaceChildren(...frames);
}

/** @param {Step} step */
function drawRing({ phase, turn, ms }) {
  PHASES.forEach((name) => byId(`phase-${name}`).classList.toggle("current", name === phase));
  const lines = [phase ?? "main", `turn ${turn}`, `${ms} ms`];
  byId("centre").textContent = lines.join("\n");
  byId("ring").ariaLabel = `Phase: ${lines.join(", ")}`;
}

/**
 * @param {string} name
 * @param {number} index
 */
function drawQueue(name, index) {
  const { listed, unlisted } = contents[at][index];
  const before = new Set(contents[at - 1]?.[index].listed.map(String));
  const items = listed.map((waiting) => {
    const [work, due, isReferenced] = waiting;
    const lead = due === null ? "" : `${due} ms `;
    const text = works[work].entry + (isReferenced ? "" : ", unreferenced");
    return element("li", before.has(String(waiting)) ? "" : "new", element("b", "", lead), text);
  });
  const list = byId(name);
  list.replaceChildren(...items, ...(unlisted ? [element("li", "", `and ${unlisted} more`)] : []));
  list.tabIndex = list.scrollHeight > list.clientHeight ? 0 : -1;
}

function drawOutput() {
  const lines = steps.slice(0, at + 1).flatMap(({ prints }, index) => {
    return prints === null ? [] : [element("li", index === at ? "new" : "", prints)];
  });
  const output = byId("output");
  output.replaceChildren(...lines);
  output.scrollTop = output.scrollHeight;
}

/** @param {number} step */
function goTo(step) {
  at = Math.max(0, Math.min(last, step));
  byId("verdict").hidden = true;
  ask([]);
  draw();
  if (at === last) setPlaying(false);
}

function goForward() {
  const choices = quiz && at < last && !quiz.answers.has(at + 1) ? choicesFor(at + 1) : [];
  if (choices.length > 1) ask(choices);
  else goTo(at + 1);
}

/**
 * What could run in a step, going by the queues just before it.
 * @param {number} step
 * @returns {Choice[]}
 */
function choicesFor(step) {
  const right = steps[step].runs;
  if (right === null) return [];
  const waiting = contents[step - 1].flatMap(({ listed }) =>
    listed.filter(([work], at) => at < CHOICES_PER_QUEUE || work === right),
  );
  /** @param {number} work */
  const describe = (work) => {
    const due = waiting.find((it) => it[0] === work)?.[1] ?? null;
    return `${works[work].kind}: ${works[work].label}${due === null ? "" : `, due at ${due} ms`}`;
  };
  // Sorted by their text, because the order of the queues would give the answer away.
  const texts = [...new Set([...waiting.map(([work]) => work), right].map(describe))].sort();
  return texts.map((text) => ({ text, isRight: text === describe(right) }));
}

/** @param {Choice[]} choices With none, the question is taken down. */
function ask(choices) {
  const hadFocus = byId("question").contains(document.activeElement);
  if (quiz) quiz.choices = choices;
  const buttons = choices.map((choice, index) => {
    const button = element("button", "", `${index + 1}. ${choice.text}`);
    button.onclick = () => answer(choice);
    return button;
  });
  byId("choices").replaceChildren(...buttons);
  byId("question").hidden = choices.length === 0;
  if (choices.length > 0) {
    setPlaying(false);
    buttons[0].focus();
  } else if (hadFocus) {
    byId("next").focus();
  }
}

/** @param {Choice | undefined} choice */
function answer(choice) {
  if (!quiz || !choice) return;
  quiz.answers.set(at + 1, choice.isRight);
  goTo(at + 1);
  const right = [...quiz.answers.values()].filter(Boolean).length;
  const verdict = byId("verdict");
  const words = choice.isRight ? "Right." : "Not in this run.";
  verdict.textContent = `${words} You have ${right} of ${quiz.answers.size}.`;
  verdict.classList.toggle("right", choice.isRight);
  verdict.hidden = false;
  // A note may say that the other order is possible too, or give the rule.
  if (!choice.isRight) byId("notes").hidden = notes.length === 0;
}

/** @param {boolean} isOn */
function setPlaying(isOn) {
  window.clearInterval(player);
  if (isOn && at === last) goTo(0);
  player = isOn ? window.setInterval(goForward, PLAY_MS) : undefined;
  byId("play").ariaPressed = String(isOn);
}

function toggleQuiz() {
  quiz = quiz ? undefined : { answers: new Map(), choices: [] };
  byId("quiz").ariaPressed = String(Boolean(quiz));
  goTo(quiz && at === last ? 0 : at);
  // Straight to the first question, so that switching the quiz on is seen to do something.
  while (quiz && at < last && quiz.choices.length === 0) goForward();
}

const togglePlay = () => setPlaying(player === undefined);

/**
 * Whoever steps by hand takes over from the player.
 * @param {() => void} move
 */
const byHand = (move) => () => {
  setPlaying(false);
  move();
};

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  arrowleft: byHand(() => goTo(at - 1)),
  arrowright: byHand(goForward),
  home: byHand(() => goTo(0)),
  end: byHand(() => goTo(last)),
  p: togglePlay,
  q: toggleQuiz,
};

byId("back").onclick = byHand(() => goTo(at - 1));
byId("next").onclick = byHand(goForward);
byId("play").onclick = togglePlay;
byId("quiz").onclick = toggleQuiz;
slider.oninput = byHand(() => goTo(slider.valueAsNumber));
document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const choice = quiz?.choices[Number(event.key) - 1];
  const action = choice ? () => answer(choice) : KEYS[event.key.toLowerCase()];
  if (action) event.preventDefault();
  action?.();
};

drawFixedParts();
draw();
