// The labelling page: what each act does. The server keeps every answer, and each act names the row that it is for.

import * as elements from "./elements.js";
import { $, LATER } from "./elements.js";

// Nobody reads a row this fast, so a press that comes sooner was meant for the row before.
const LEAST_READING_MS = 300;
const NO_SERVER = "The label command does not answer. Start it again and open the address that it prints.";
const PARTS = {
  label: ["Labelling", "You will see one row at a time. Each answer is saved at once, and you can change it later."],
  second: ["Second labelling", "You will label rows that someone else labels too, without seeing their labels."],
  adjudicate: ["Adjudicating", "You will see the rows that labellers differ on, with what each said. Your label is final."],
};

const introduction = await (await fetch("introduction")).json();
const rubrics = new Map(introduction.rubrics.map((rubric) => [rubric.name, rubric]));
const hasSeveralRubrics = rubrics.size > 1;
const unsavedNotes = new Map();

let visit; // who is labelling
let shown = null; // the row on the screen, or null while the list is
let shownSince = 0;
let current; // the name of the rubric that is being asked
let lastFinished = null;
let acts = Promise.resolve();

async function post(route, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(route, { ...request, body: JSON.stringify({ ...visit, ...body }) }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!response?.ok) throw new Error(reply?.problem ?? NO_SERVER);
  return reply;
}

/** Do one act after the last has ended. It is dropped if the row that it was meant for has gone by then. */
function inTurn(act) {
  const meantFor = shown?.row;
  acts = acts.then(async () => {
    if (shown?.row !== meantFor) return;
    try {
      await act();
    } catch (error) {
      $("saved").textContent = "";
      $("problem").textContent = error.message;
    }
  });
}

function saySaved(message) {
  $("problem").textContent = "";
  $("saved").textContent = message;
}

function keepUnsavedNote() {
  if (shown) unsavedNotes.set(shown.row, $("note").value.trim() === shown.note ? undefined : $("note").value);
}

// Showing

async function open(wanted = {}) {
  keepUnsavedNote();
  const view = await post("look", wanted);
  if (!view.shown) return openList(view.progress);
  shown = view.shown;
  shownSince = performance.now();
  elements.showProgress(view.progress, introduction.task);
  $("shown").innerHTML = shown.html;
  $("note").value = unsavedNotes.get(shown.row) ?? shown.note;
  $("noting").classList.toggle("open", $("note").value !== "");
  showView(`Row ${shown.place} of ${view.progress.total}`);
  ask((nextOpenAsk() ?? shown.asks[0]).rubric);
  showActions(isWaiting());
}

async function openList(progress) {
  const own = await post("own");
  shown = null;
  const waiting = progress.total - progress.done;
  elements.showProgress(progress, introduction.task);
  elements.showOwnRows(own, hasSeveralRubrics, (row) => inTurn(() => open({ row })));
  $("summary").textContent = summary(waiting, progress.later, own.length);
  showView(waiting ? "My labels" : "All done");
  showActions(false);
  $("onward").hidden = !waiting;
}

function summary(waiting, later, own) {
  const change = own ? "Open a row to change its label." : "You have answered none.";
  if (!waiting) return `Every label is saved. Press Ctrl-C in the terminal, then run the config again. ${change}`;
  if (waiting === later) return `Only the rows that you put off are left. Label them, or say that you cannot decide.`;
  return change;
}

function showView(title) {
  $("title").textContent = title;
  $("problem").textContent = "";
  for (const id of ["shown", "asking", "undecided", "add-note"]) $(id).hidden = !shown;
  $("list").hidden = Boolean(shown);
  $("reader").scrollTo(0, 0);
  $("reader").blur(); // a screen reader then announces the new title
  $("reader").focus();
}

function showActions(waits) {
  $("later").hidden = !waits;
  $("onward").hidden = waits;
}

function ask(name) {
  current = name;
  const hadFocus = $("asking").contains(document.activeElement);
  const asked = shown.asks.find((one) => one.rubric === name);
  elements.showRubricTabs(shown, name, ask);
  elements.showQuestion(rubrics.get(name), asked, shown.answers[name], (label, event) => {
    if (event.detail < 2) answer({ kind: "label", label });
  });
  if (hadFocus) $("reader").focus({ preventScroll: true });
}

const isOpen = (one) => one.waits && [undefined, LATER].includes(shown.answers[one.rubric]);
const nextOpenAsk = () => shown.asks.find(isOpen);
const isWaiting = () => shown.asks.some(isOpen);

// Saving

async function save(act) {
  const view = await post("act", { row: shown.row, note: $("note").value, ...act }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  if (view.shown) shown = view.shown;
  elements.showProgress(view.progress, introduction.task);
  return view;
}

function comesTooSoon() {
  if (performance.now() - shownSince >= LEAST_READING_MS) return false;
  $("problem").textContent = "That came before this row could be read, so it was not saved.";
  return true;
}

function answer(act) {
  if (!shown || comesTooSoon()) return;
  const rubric = current;
  inTurn(async () => {
    const waited = isWaiting();
    const { before } = await save({ ...act, rubric });
    const [old, now] = [before[rubric], shown.answers[rubric]];
    const changed = old && old !== now && old !== LATER;
    const what = `“${now}”${hasSeveralRubrics ? ` under ${rubric}` : ""}${changed ? ` in place of “${old}”` : ""}`;
    const saved = `Row ${shown.place}: saved ${what}${withNote()}.`;
    if (waited && !isWaiting()) return finish(saved);
    ask(nextOpenAsk()?.rubric ?? rubric);
    saySaved(isWaiting() ? `${saved} Next: ${current}.` : saved);
  });
}

const withNote = () => (shown.note ? ", with your note" : "");

async function finish(saved) {
  lastFinished = shown.row;
  await open({ after: shown.row }).catch((error) => {
    throw new Error(`${saved} ${error.message}`);
  });
  saySaved(saved);
}

function putOff() {
  if (!shown || comesTooSoon()) return;
  inTurn(async () => {
    await save({ kind: "later" });
    await finish(`Row ${shown.place}: put off for later${withNote()}.`);
  });
}

function saveScore() {
  const [low, high] = rubrics.get(current).scale;
  const typed = $("score").value.trim().replace("−", "-");
  if (/^-?\d+$/.test(typed) && low <= Number(typed) && Number(typed) <= high) {
    return answer({ kind: "label", label: typed });
  }
  $("problem").textContent = `Not saved. Type a whole number from ${low} to ${high}.`;
  $("score").select();
}

function saveNote() {
  if (!shown) return;
  if (Object.keys(shown.answers).length === 0) return saySaved("Your note will be saved with your answer.");
  inTurn(async () => {
    await save({ kind: "note" });
    saySaved(`Row ${shown.place}: ${shown.note ? "saved" : "removed"} your note.`);
  });
}

// Moving about

async function goBack() {
  const own = await post("own");
  const justFinished = own.find(({ row }) => row === lastFinished && row !== shown?.row);
  const before = justFinished ?? own.findLast(({ place }) => !shown || place < shown.place);
  if (!before) throw new Error("You have answered no row before this one.");
  lastFinished = null;
  await open({ row: before.row });
}

async function goToList() {
  keepUnsavedNote();
  await openList((await post("look")).progress);
}

function turnToNextQuestion() {
  if (!shown) return;
  const place = shown.asks.findIndex((one) => one.rubric === current);
  ask(shown.asks[(place + 1) % shown.asks.length].rubric);
  saySaved(`Now asking: ${current}.`);
}

function writeNote() {
  $("noting").classList.add("open");
  $("note").focus();
}

// Keys

const press = (id) => () => $(id).hidden || $(id).click();
const SHORTCUTS = {
  b: press("back"),
  u: press("back"),
  c: press("undecided"),
  g: press("onward"),
  h: press("help"),
  l: press("later"),
  m: press("mine"),
  n: () => shown && writeNote(),
  q: turnToNextQuestion,
};

/** On a keyboard without Latin letters, or whose digits need Shift, the key's place counts. */
function keyOf(event) {
  if (/^[a-z\d-]$/i.test(event.key)) return event.key.toLowerCase();
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase() ?? "";
}

function onKey(event) {
  if (!visit || $("guide").open || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  if (event.target.matches("input, textarea")) {
    const leavesTheNote = event.target === $("note") && event.key === "Enter" && !event.shiftKey;
    if (event.key !== "Escape" && !leavesTheNote) return;
    event.preventDefault();
    return $("reader").focus({ preventScroll: true });
  }
  if (event.repeat || !$("shortcuts").checked) return;
  const key = keyOf(event);
  const rubric = shown && rubrics.get(current);
  if (rubric?.scale && /^[\d-]$/.test(key)) {
    $("score").focus();
    $("score").value = key;
  } else if (rubric && elements.classKeys(rubric).has(key)) {
    answer({ kind: "label", label: elements.classKeys(rubric).get(key) });
  } else if (key in SHORTCUTS) {
    SHORTCUTS[key]();
  } else {
    return;
  }
  event.preventDefault();
}

// Starting

function start(who) {
  visit = who;
  sessionStorage.setItem(location.pathname, JSON.stringify(visit));
  $("mode").textContent = `${PARTS[introduction.task][0]} as ${visit.by}`;
  $("welcome").hidden = true;
  $("work").hidden = false;
  inTurn(open);
}

function welcome() {
  $("part").textContent = PARTS[introduction.task][1];
  $("by").value = introduction.by;
  if (introduction.knew_goal !== null) $("who").elements.knew.value = introduction.knew_goal ? "yes" : "no";
  $("welcome").hidden = false;
  $("by").focus();
}

function leave() {
  sessionStorage.removeItem(location.pathname);
  location.reload();
}

const onClick = (id, act) => $(id).addEventListener("click", (event) => event.detail < 2 && act());
const onSubmit = (id, act) =>
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });

onClick("undecided", () => answer({ kind: "cannot_decide" }));
onClick("later", putOff);
onClick("onward", () => inTurn(open));
onClick("mine", () => inTurn(goToList));
onClick("help", () => $("guide").showModal());
onClick("add-note", writeNote);
onClick("leave", leave);
onSubmit("scoring", saveScore);
onSubmit("who", () => start({ by: $("by").value.trim(), knew_goal: $("who").elements.knew.value === "yes" }));
$("back").addEventListener("click", () => inTurn(goBack));
$("note").addEventListener("change", saveNote);
$("search").addEventListener("input", elements.filterOwnRows);
addEventListener("keydown", onKey);

document.body.classList.toggle("adjudicating", introduction.task === "adjudicate");
elements.showDefinitions(introduction.rubrics);
const returning = sessionStorage.getItem(location.pathname);
if (returning) start(JSON.parse(returning));
else welcome();
