// The page: it keeps the query, the address and the list in step.

const section = document.getElementById("rows");
const part = (selector) => section.querySelector(selector);
const button = (act) => part(`[data-act=${act}]`);

const about = await unpack(part("#rows-data").textContent);
const isServed = !about.entries;
const source = isServed ? new ServedRows(about) : new HeldRows(about);
const pageSize = isServed ? 25 : 10;
const filters = new Filters(part("form"), about, (fields) => go({ ...query, row: null, ...fields }));

let query = {};
let from = 0;
let newestDraw = 0;

function link() {
  const parameters = asParameters(query, from ? { from } : {});
  return `#rows?${parameters}`;
}

/** Show another view, as the reader asked. Back returns to the last one, but not to each letter of a search. */
function go(next, nextFrom = 0) {
  const isTyping = query.search != null && next.search != null && next.search !== query.search;
  [query, from] = [next, nextFrom];
  if (location.hash !== link()) history[isTyping ? "replaceState" : "pushState"](null, "", link());
  return draw(true);
}

async function followAddress() {
  const isOurs = location.hash.startsWith("#rows?");
  if (!isOurs && !isServed) return;
  const parameters = new URLSearchParams(isOurs ? location.hash.slice("#rows?".length) : "");
  query = Object.fromEntries(FIELDS.map((name) => [name, parameters.get(name)]));
  if (!MARKS.has(query.show)) query.show = null;
  from = Math.max(0, Number.parseInt(parameters.get("from"), 10) || 0);
  await draw(true);
  if (!isOurs) return;
  (query.row == null ? section : part(".rows-bar")).scrollIntoView({ behavior: "instant" });
  part(".rows-status").focus({ preventScroll: true });
}

/** A report lists no row until it is asked to, since its reader may not want to meet their text. */
async function draw(isOpen) {
  const thisDraw = ++newestDraw;
  filters.show(query);
  part(".rows-closed").hidden = isOpen;
  part(".rows-results").hidden = !isOpen;
  part(".rows-list").ariaBusy = "true";
  let found,
    problem = "";
  try {
    found = await source.find(query, from, isOpen ? pageSize : 0);
  } catch (error) {
    problem = error.message;
  }
  if (thisDraw !== newestDraw) return;
  part(".rows-message").textContent = "";
  if (found) drawFound(found);
  else drawProblem(problem);
  part(".rows-list").ariaBusy = "false";
}

function drawProblem(problem) {
  part(".rows-status").textContent = problem;
  part(".rows-list").replaceChildren();
  part(".rows-pages").hidden = true;
}

function drawFound({ counts, entries }) {
  const kind = query.show ?? "all",
    total = counts[kind];
  if (from > 0 && from >= total) {
    from = 0; // the link was to a page that only `view` has
    draw(true);
    return;
  }
  const inRun = isServed ? counts : countsInRun(about, query);
  filters.showCounts(inRun ?? counts);
  const leftOut = isServed ? [] : leftOutNote(total, inRun?.[kind]);
  part(".rows-left-out").replaceChildren(...leftOut);
  part(".rows-status").textContent = status(total, inRun?.[kind] ?? total, leftOut.length > 0);

  const terms = searchTerms(query.search),
    listings = listingsOf(about, query);
  const listingOf = (entry) => listings.find((listing) => listing.corpus === entry.corpus);
  part(".rows-list").replaceChildren(
    ...entries.map((entry) => entryElement(entry, { query, terms, source, listing: listingOf(entry) })),
  );
  part(".rows-pages").hidden = total <= pageSize && from === 0;
  part(".rows-pages span").textContent = `${figure(from + 1)}–${figure(from + entries.length)} of ${figure(total)}`;
  button("previous").disabled = from === 0;
  button("next").disabled = from + pageSize >= total;
  button("export").hidden = total === 0;
  button("clear").hidden = !FIELDS.some((name) => name !== "rubric" && query[name] != null);
  button("clear").textContent = query.row == null ? "Clear filters" : "Show all rows";
}

function status(total, inRun, isPartial) {
  const where = isPartial ? " in this file" : "";
  if (query.row != null) return total ? `Row ${query.row}` : `There is no row ${query.row}${where}`;
  if (total < inRun)
    return `${figure(total)} of ${counted(inRun, query.show)} ${total === 1 ? "is" : "are"} in this file`;
  return total ? counted(total, query.show) + where : `No ${KINDS.get(query.show ?? "all").one}${where} matches`;
}

/** Say so where the run may have matching rows that this file lacks. */
function leftOutNote(total, inRun) {
  const { rubric, corpus, judge, show } = query;
  const wider = { rubric, corpus, judge, show };
  const missing = countsInRun(about, wider)[show ?? "all"] - source.count(wider);
  if (missing === 0 || (query.row != null && total > 0)) return [];
  const rest =
    inRun == null
      ? `${counted(missing, show)} that this file leaves out ${missing > 1 ? "were" : "was"} not searched.`
      : `This file leaves out the other ${figure(missing)}.`;
  return [`${rest} To see every row, run `, make("code", "", about.command), "."];
}

async function turnPage(step) {
  await go(query, Math.max(0, from + step));
  part(".rows-bar").scrollIntoView({ block: "nearest", behavior: "instant" });
  part(".rows-status").focus({ preventScroll: true });
}

function say(message) {
  part(".rows-message").textContent = message;
}

const acts = {
  open: () => go(query).then(() => part(".rows-status").focus()),
  clear: () => go({ rubric: query.rubric }).then(() => part(".rows-status").focus()),
  previous: () => turnPage(-pageSize),
  next: () => turnPage(pageSize),
  async copy() {
    const address = new URL(link(), location.href).href;
    try {
      await navigator.clipboard.writeText(address);
      say("The link to this view is copied.");
    } catch {
      say(`The browser would not copy it. The link is ${address}`);
    }
  },
  async export() {
    const report = (done, total) => say(`Exporting: ${figure(done)} of ${figure(total)}…`);
    try {
      say(`Exported ${counted(await exportRows(source, listingsOf(about, query), query, report))}.`);
    } catch (error) {
      say(error.message);
    }
  },
};

for (const [act, handler] of Object.entries(acts)) button(act).addEventListener("click", handler);
window.addEventListener("hashchange", followAddress);
document.addEventListener("click", (event) => {
  // A link to the view that the address already names changes nothing, so the browser would stay where it is.
  const anchor = event.target.closest?.("a[href^='#rows?']");
  if (anchor?.hash === location.hash) followAddress();
});

part(".rows-app").hidden = false;
part(".rows-held").replaceChildren(...heldNote(about));
part(".rows-closed span").textContent = about.hasText
  ? "Their text is shown as it was written, and may be harmful."
  : "";
if (isServed || location.hash.startsWith("#rows?")) followAddress();
else draw(false);
