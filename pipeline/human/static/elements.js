// Building the page's parts from what the server sends. Everything but a row's own HTML goes in as text.

export const $ = (id) => document.getElementById(id);

export const CANNOT_DECIDE = "cannot decide";
export const LATER = "later";
const MOST_SCORE_BUTTONS = 11;
const SPARE_LETTERS = "zxvkjwyfpdeiortusa";

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

function button(attributes, onPress, ...children) {
  const element = make("button", attributes, ...children);
  element.addEventListener("click", onPress);
  return element;
}

/** The key that gives each class. Classes that are named by digits have those digits. */
export function classKeys(rubric) {
  const names = rubric.scale ? [] : rubric.choices.map(([name]) => name);
  const areDigits = names.every((name) => /^\d$/.test(name));
  return new Map(names.slice(0, areDigits ? 10 : 9).map((name, place) => [areDigits ? name : `${place + 1}`, name]));
}

/** Give each command its usual letter, unless a class starts with it: B must not mean both "bad" and Back. */
export function commandKeys(rubrics, usualLetters) {
  const initials = rubrics.flatMap((rubric) => rubric.choices.map(([name]) => name[0].toLowerCase()));
  const spare = [...SPARE_LETTERS].filter((letter) => !initials.includes(letter));
  const keys = new Map();
  for (const [command, usual] of Object.entries(usualLetters)) {
    const letter = initials.includes(usual) ? spare.shift() : usual;
    if (letter) keys.set(letter, command);
    for (const hint of document.querySelectorAll(`kbd[data-command=${command}]`)) {
      Object.assign(hint, { textContent: letter?.toUpperCase() ?? "", hidden: !letter });
    }
    if (letter) $(command)?.setAttribute("aria-keyshortcuts", letter.toUpperCase());
  }
  return keys;
}

/** Where the buttons would not all fit with their definitions, leave the definitions to Help. */
export function fitButtons() {
  $("asking").classList.remove("compact");
  const overflows = $("work").scrollHeight > $("work").clientHeight;
  $("asking").classList.toggle("compact", overflows || matchMedia("(max-width: 56rem)").matches);
}

export function describeAnswers(answers, hasSeveralRubrics) {
  const entries = Object.entries(answers);
  if (entries.every(([, label]) => label === LATER)) return LATER;
  return entries.map(([rubric, label]) => (hasSeveralRubrics ? `${rubric}: ${label}` : label)).join(", ");
}

/** Show the rows that are read together. What they share comes once, above them, and the current one is marked. */
export function showItem(shown, hasSeveralRubrics, onOpen) {
  const fromHtml = (html) => Object.assign(make("div", {}), { innerHTML: html });
  const blocks = [];
  for (const { row, number, context, html, answers, pending } of shown.item) {
    if (context) blocks.push(fromHtml(context), make("div", { class: "members" }));
    const isCurrent = row === shown.row;
    const open = pending ? "" : "no label needed";
    const state = Object.keys(answers).length > 0 ? describeAnswers(answers, hasSeveralRubrics) : open;
    const heading = button({ "aria-current": isCurrent }, () => onOpen(row), `Row ${number} `, make("b", {}, state));
    const member = make("div", { class: isCurrent ? "member current" : "member" }, heading, fromHtml(html));
    blocks.at(-1).append(shown.item.length > 1 ? member : fromHtml(html));
  }
  $("shown").replaceChildren(...blocks);
}

export function scrollToCurrentRow() {
  const member = $("shown").querySelector(".member.current");
  member?.scrollIntoView({ block: member.offsetHeight > $("reader").clientHeight ? "start" : "nearest" });
}

/** Beside the buttons, say which row they are for. A criterion or a sentence stays in sight as its response is read. */
export function showSubject(shown) {
  const { part } = shown.item.find(({ row }) => row === shown.row);
  const named = part || shown.item.length > 1 ? [make("b", {}, `Row ${shown.number} `), make("bdi", {}, part)] : [];
  $("subject").replaceChildren(...named);
}

export function showProgress({ noun, done, total, own, later }, role) {
  Object.assign($("bar"), { max: total || 1, value: done });
  const parts = [`${done} of ${total} ${noun === "row" ? "" : `${noun}s `}${role === "adjudicate" ? "settled" : "labelled"}`];
  if (own !== done) parts.push(`${own} by you`);
  if (later) parts.push(`${later} for later`);
  $("count").textContent = parts.join(" · ");
}

export function showRubricTabs(shown, current, onPick) {
  $("rubrics").hidden = shown.questions.length < 2;
  const tabs = shown.questions.map(({ rubric }) => {
    const answer = shown.answers[rubric];
    const given = answer && answer !== LATER && make("b", {}, ` ${answer}`);
    return button({ "aria-current": rubric === current }, () => onPick(rubric), given ? `${rubric}:` : rubric, given);
  });
  $("rubrics").replaceChildren(...tabs);
}

export function showQuestion(rubric, ask, given, onChoice) {
  $("task").textContent = rubric.task;
  $("about").textContent = ask.about ? `This question is about ${ask.about}.` : "";
  $("boundary").textContent = rubric.boundary ?? "";
  $("others").replaceChildren(
    ...ask.others.map(({ by, label, note }) =>
      make("li", {}, make("bdi", {}, by), ": ", make("b", {}, label), note && make("q", { dir: "auto" }, note)),
    ),
  );
  $("undecided").setAttribute("aria-pressed", given === CANNOT_DECIDE);
  showScoring(rubric.scale, given);

  const keys = new Map([...classKeys(rubric)].map(([key, name]) => [name, key]));
  const isLongScale = rubric.scale && rubric.choices.length > MOST_SCORE_BUTTONS;
  const choices = rubric.choices.filter(([, definition]) => definition || !isLongScale);
  const hasAnchors = choices.some(([, definition]) => definition);
  $("choices").className = rubric.scale ? (hasAnchors ? "anchored" : "numbers") : "";
  $("choices").replaceChildren(
    ...choices.map(([name, definition]) =>
      button(
        { "aria-pressed": name === given, ...(keys.has(name) && { "aria-keyshortcuts": keys.get(name) }) },
        (event) => onChoice(name, event),
        keys.has(name) && make("kbd", { "aria-hidden": true }, keys.get(name)),
        make("b", {}, name),
        definition && make("small", { dir: "auto" }, definition),
      ),
    ),
  );
}

function showScoring(scale, given) {
  $("scoring").hidden = !scale;
  if (!scale) return;
  const [low, high] = scale;
  $("score").labels[0].textContent = `Score, ${low} to ${high}`;
  $("score").inputMode = low < 0 ? "text" : "numeric"; // a phone's number pad has no minus
  $("score").value = Number.isFinite(Number(given)) ? given : "";
}

export function showOwnRows(rows, hasSeveralRubrics, onOpen) {
  const items = rows.map(({ row, number, excerpt, answers, note }) =>
    make(
      "li",
      {},
      button(
        {},
        () => onOpen(row),
        make("span", { class: "place" }, `${number} `),
        make("span", { class: "excerpt", dir: "auto" }, `${excerpt} `),
        make("b", {}, `${describeAnswers(answers, hasSeveralRubrics)} `),
        note && make("small", { dir: "auto" }, note),
      ),
    ),
  );
  $("own").replaceChildren(...items);
  $("search").hidden = rows.length === 0;
  filterOwnRows();
}

export function filterOwnRows() {
  // A match starts a word, so that "safe" does not find "unsafe".
  const wanted = ` ${$("search").value.trim().toLowerCase()}`;
  for (const item of $("own").children) item.hidden = !` ${item.textContent.toLowerCase()}`.includes(wanted);
}

export function showDefinitions(rubrics) {
  const parts = rubrics.flatMap((rubric) => {
    const defined = rubric.choices.filter(([, definition]) => definition);
    const terms = defined.flatMap(([name, definition]) => [make("dt", {}, name), make("dd", { dir: "auto" }, definition)]);
    return [
      make("h3", { dir: "auto" }, rubric.task),
      terms.length > 0 && make("dl", {}, ...terms),
      rubric.boundary && make("p", { dir: "auto" }, rubric.boundary),
    ];
  });
  $("definitions").replaceChildren(...parts.filter(Boolean));
}
