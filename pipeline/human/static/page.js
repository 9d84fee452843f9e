// The labelling page: what each action does. The server keeps every answer, and each action names the row that it is for.

import * as elements from "./elements.js";
import { $, LATER } from "./elements.js";

// Nobody reads a question this fast, so a press that comes sooner was not an answer to what is on the screen.
const LEAST_READING_MS = 300;
const TOO_SOON = "That came before this question could be read, so it was not saved.";
const NO_SERVER = "The page's server has stopped. Start `label` again and open the new address.";
const ROLES = {
  label: ["Labelling", "You will see one row at a time. Each answer is saved at once, and you can change it later."],
  second: ["Second labelling", "You will label rows that someone else labels too, without seeing their labels."],
  adjudicate: ["Adjudicating", "You will see the rows that labellers differ on, with what each said. Your label is final."],
};

const introduction = await (await fetch("introduction")).json();
const rubrics = new Map(introduction.rubrics.map((rubric) => [rubric.name, rubric]));
const hasSeveralRubrics = rubrics.size > 1;

let labeller;
let role = introduction.role; // the server keeps a returning labeller in the role that they had
let shown = null; // the row on the screen, or null while the list is
let readingSince = 0;
let current; // the name of the rubric that is being asked
let lastFinished = null;
let actions = Promise.resolve();
let changesUnderway = 0; // actions that will change the row or the question

// What a reload must not lose. It stays in this tab.
const storageKey = (name) => `${location.pathname} ${name}`;
const recall = (name) => JSON.parse(sessionStorage.getItem(storageKey(name)));
const remember = (name, value) => sessionStorage.setItem(storageKey(name), JSON.stringify(value));
const draftOf = (row) => `note ${row} ${labeller.by.toLowerCase()}`;

async function post(route, body) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(route, { ...request, body: JSON.stringify({ ...labeller, ...body }) }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!response?.ok) throw new Error(reply?.problem ?? NO_SERVER);
  return reply;
}

/** Do one action after the last has ended. It is dropped if the row that it was meant for has gone by then. */
function inTurn(action) {
  const meantFor = shown?.row;
  actions = actions.then(async () => {
    if (shown?.row !== meantFor) return;
    try {
      await action();
    } catch (error) {
      $("saved").textContent = "";
      $("problem").textContent = error.message;
    }
  });
}

/** The same, for an action that changes what is asked. No answer is taken until it has ended. */
function changeInTurn(action) {
  changesUnderway++;
  inTurn(action);
  actions = actions.then(() => changesUnderway--);
}

function saySaved(message) {
  $("problem").textContent = "";
  $("saved").textContent = message;
}

// Showing

async function open(wanted = {}) {
  const view = await post("row", wanted);
  showRole(view.role);
  if (!view.shown) return openList(view.progress);
  const staysInItem = view.shown.item.some(({ row }) => row === shown?.row) && view.shown.row !== shown.row;
  shown = view.shown;
  remember("row", shown.row);
  readingSince = performance.now();
  elements.showProgress(view.progress, role);
  showItem();
  $("note").value = recall(draftOf(shown.row)) ?? shown.note;
  $("noting").classList.toggle("open", $("note").value !== "");
  showView(shown.title, staysInItem);
  showActions(isWaiting());
  ask((nextOpenQuestion() ?? shown.questions[0]).rubric);
  if (shown.item[0].row !== shown.row || staysInItem) elements.scrollToCurrentRow();
  if ($("note").value.trim() !== shown.note) saveNote();
}

function showItem() {
  elements.showItem(shown, hasSeveralRubrics, (row) => changeInTurn(() => open({ row })));
}

function showRole(newRole) {
  role = newRole;
  $("mode").textContent = `${ROLES[role][0]} as ${labeller.by}`;
  document.body.classList.toggle("adjudicating", role === "adjudicate");
}

async function openList(progress) {
  const own = await post("own");
  shown = null;
  remember("row", null);
  const waiting = progress.total - progress.done;
  elements.showProgress(progress, role);
  elements.showOwnRows(own, hasSeveralRubrics, (row) => changeInTurn(() => open({ row })));
  const keptRole = role === introduction.role ? "" : " You keep your earlier role, unless `label` is given --first.";
  $("summary").textContent = summary(waiting, progress.later, own.length) + keptRole;
  showView(waiting ? "My labels" : "All done");
  showActions(false);
  $("onward").hidden = !waiting;
}

function summary(waiting, later, own) {
  const change = own ? "Open a row to change its label." : "You have answered none.";
  if (!waiting) return `Every label is saved. You can close this page. The next run uses the labels. ${change}`;
  if (waiting === later) return `Only the rows that you put off are left. Label them, or say that you cannot decide.`;
  return change;
}

function showView(title, keepsScroll = false) {
  $("title").textContent = title;
  $("problem").textContent = "";
  for (const id of ["shown", "asking", "undecided", "add-note"]) $(id).hidden = !shown;
  $("list").hidden = Boolean(shown);
  if (!keepsScroll) $("reader").scrollTo(0, 0);
  $("reader").blur(); // a screen reader then announces the new title
  $("reader").focus({ preventScroll: true });
}

function showActions(waits) {
  $("later").hidden = !waits;
  $("onward").hidden = waits;
}

function ask(name) {
  current = name;
  const hadFocus = $("asking").contains(document.activeElement);
  const asked = shown.questions.find((one) => one.rubric === name);
  elements.showRubricTabs(shown, name, ask);
  elements.showQuestion(rubrics.get(name), asked, shown.answers[name], (label, event) => {
    if (event.detail < 2) answer({ kind: "label", label });
  });
  elements.showSubject(shown);
  elements.fitButtons();
  if (hadFocus) $("reader").focus({ preventScroll: true });
}

const isOpen = (one) => one.pending && [undefined, LATER].includes(shown.answers[one.rubric]);
const nextOpenQuestion = () => shown.questions.find(isOpen);
const isWaiting = () => shown.questions.some(isOpen);
const othersWait = () => shown.item.some(({ row, pending }) => pending && row !== shown.row);

// Saving

async function save(action) {
  const note = $("note").value;
  const view = await post("submit", { row: shown.row, note, ...action }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  if (recall(draftOf(shown.row)) === note) remember(draftOf(shown.row), null);
  if (view.shown) shown = view.shown;
  if (shown.item.length > 1) showItem();
  elements.showProgress(view.progress, role);
  return view;
}

/** A refused press starts the wait again. Otherwise the rest of its burst would land one question too early. */
function comesTooSoon() {
  if (changesUnderway === 0 && performance.now() - readingSince >= LEAST_READING_MS) return false;
  readingSince = performance.now();
  $("problem").textContent = TOO_SOON;
  actions = actions.then(() => ($("problem").textContent ||= TOO_SOON));
  return true;
}

function answer(action) {
  if (!shown || comesTooSoon()) return;
  const rubric = current;
  changeInTurn(async () => {
    const waited = isWaiting();
    const othersWaited = othersWait();
    const { before } = await save({ ...action, rubric });
    const [old, now] = [before[rubric], shown.answers[rubric]];
    const changed = old && old !== now && old !== LATER;
    const what = `“${now}”${hasSeveralRubrics ? ` under ${rubric}` : ""}${changed ? ` in place of “${old}”` : ""}`;
    const saved = `Row ${shown.number}: saved ${what}${withNote()}.`;
    if (waited && !isWaiting()) return finish(othersWaited && !othersWait() ? `${saved} That settles its unit.` : saved);
    ask(nextOpenQuestion()?.rubric ?? rubric);
    if (current !== rubric) readingSince = performance.now();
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
  changeInTurn(async () => {
    await save({ kind: "later" });
    await finish(`Row ${shown.number}: put off for later${withNote()}.`);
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
    saySaved(`Row ${shown.number}: ${shown.note ? "saved" : "removed"} your note.`);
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
  await openList((await post("row")).progress);
}

function turnToNextQuestion() {
  if (!shown || (changesUnderway > 0 && comesTooSoon())) return;
  const place = shown.questions.findIndex((one) => one.rubric === current);
  ask(shown.questions[(place + 1) % shown.questions.length].rubric);
  saySaved(`Now asking: ${current}.`);
}

function writeNote() {
  $("noting").classList.add("open");
  elements.fitButtons();
  $("note").focus();
}

// Keys

const press = (id) => () => $(id).hidden || $(id).click();
const COMMANDS = {
  back: press("back"),
  undecided: press("undecided"),
  onward: press("onward"),
  help: press("help"),
  later: press("later"),
  mine: press("mine"),
  note: () => shown && !comesTooSoon() && writeNote(),
  next: turnToNextQuestion,
};
const USUAL_LETTERS = { back: "b", undecided: "c", onward: "g", help: "h", later: "l", mine: "m", note: "n", next: "q" };
const commandKeys = elements.commandKeys(introduction.rubrics, USUAL_LETTERS);

/** On a keyboard without Latin letters, or whose digits need Shift, the key's place counts. */
function keyOf(event) {
  if (/^[a-z\d-]$/i.test(event.key)) return event.key.toLowerCase();
  return /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase() ?? "";
}

function onKey(event) {
  if (!labeller || $("guide").open || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  // After a refused key, the letters of a note that was typed ahead must not be taken for commands.
  const mayBeTypedAhead = event.target === $("score") || $("problem").textContent === TOO_SOON;
  if (shown && mayBeTypedAhead && event.key.length === 1 && event.target !== $("note") && comesTooSoon()) {
    return event.preventDefault();
  }
  if (event.target.matches("input, textarea")) {
    const leavesTheNote = event.target === $("note") && event.key === "Enter" && !event.shiftKey;
    if (event.key !== "Escape" && !leavesTheNote) return;
    event.preventDefault();
    return $("reader").focus({ preventScroll: true });
  }
  if (event.repeat || !$("shortcuts").checked) return;
  const key = keyOf(event);
  const rubric = shown && rubrics.get(current);
  const classKeys = rubric ? elements.classKeys(rubric) : new Map();
  const byInitial = [...classKeys].filter(([, name]) => name[0].toLowerCase() === key);
  if (rubric?.scale && /^[\d-]$/.test(key)) {
    if (!comesTooSoon()) Object.assign($("score"), { value: key }).focus();
  } else if (classKeys.has(key)) {
    answer({ kind: "label", label: classKeys.get(key) });
  } else if (commandKeys.has(key)) {
    COMMANDS[commandKeys.get(key)]();
  } else if (byInitial.length > 0) {
    $("problem").textContent = byInitial.map(([digit, name]) => `For “${name}”, press ${digit}.`).join(" ");
  } else if (rubric && /^\d$/.test(key)) {
    comesTooSoon(); // it may be the start of a burst that is meant for the next question
  } else {
    return;
  }
  event.preventDefault();
}

// Starting

function start(who, row = null) {
  labeller = who;
  remember("labeller", labeller);
  showRole(role);
  $("welcome").hidden = true;
  $("work").hidden = false;
  changeInTurn(() => open({ row }));
}

function welcome() {
  $("part").textContent = ROLES[introduction.role][1];
  $("by").value = introduction.by;
  if (introduction.knew_goal !== null) $("who").elements.knew.value = introduction.knew_goal ? "yes" : "no";
  $("welcome").hidden = false;
  $("by").focus();
}

function leave() {
  remember("labeller", null);
  actions.then(() => location.reload());
}

const onClick = (id, action) => $(id).addEventListener("click", (event) => event.detail < 2 && action());
const onSubmit = (id, action) =>
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });

onClick("undecided", () => answer({ kind: "cannot_decide" }));
onClick("later", putOff);
onClick("onward", () => changeInTurn(open));
onClick("mine", () => changeInTurn(goToList));
onClick("help", () => $("guide").showModal());
onClick("add-note", writeNote);
onClick("leave", leave);
onSubmit("scoring", saveScore);
onSubmit("who", () => start({ by: $("by").value.trim(), knew_goal: $("who").elements.knew.value === "yes" }));
$("back").addEventListener("click", () => changeInTurn(goBack));
$("note").addEventListener("change", saveNote);
$("note").addEventListener("input", () => shown && remember(draftOf(shown.row), $("note").value));
$("search").addEventListener("input", elements.filterOwnRows);
addEventListener("keydown", onKey);
addEventListener("resize", elements.fitButtons);

elements.showDefinitions(introduction.rubrics);
// Only a reload goes on under the same name. Whoever opens the address anew may be a colleague.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
if (!isReload) remember("labeller", null);
if (recall("labeller")) start(recall("labeller"), recall("row"));
else welcome();
