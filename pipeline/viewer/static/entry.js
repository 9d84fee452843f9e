// One row on the page: a summary that opens to the whole text and to what each rater said. The text has the markup
// that row.css lays out.

const PREVIEW_CHARS = 320;
const CHARS_BEFORE_MATCH = 40;
const IMAGE_MARK = /\[image [0-9a-f]{16}\]/;
const MAX_JUDGE_CHIPS = 4;

/** `view` has the query, its search terms, the source of the rows and the entry's listing. */
function entryElement(entry, view) {
  const details = make("details", "rows-entry", summaryOf(entry, view));
  details.dataset.id = entry.id;
  const fill = async () => {
    try {
      details.append(bodyOf(await view.source.whole(entry), view));
    } catch (error) {
      details.append(make("p", "rows-body rows-note", error.message));
    }
  };
  details.addEventListener("toggle", fill, { once: true });
  details.open = view.query.row != null;
  return details;
}

function summaryOf(entry, view) {
  const corpora = new Set(view.source.about.listings.map((listing) => listing.corpus));
  const places = entry.groups.map(([by, value]) => `${by}: ${value || "(blank)"}`);
  const place = (corpora.size > 1 ? [entry.corpus, ...places] : places).join(" · ");
  const name = make("span", "rows-name", make("bdi", "rows-id", entry.id), " ", make("span", "rows-note", place));
  const head = make(
    "span",
    "rows-head",
    decorate(name, view.terms),
    make("span", "rows-chips", ...chipsOf(entry, view)),
  );
  return make("summary", "", head, ...previewsOf(entry, view.terms));
}

function chipsOf(entry, view) {
  const chips = entry.human ? [chip(view.listing.humanName ?? "human", outcomeText(entry.human), "is-human")] : [];
  const isCrowd = entry.judges.length > MAX_JUDGE_CHIPS;
  const named = entry.judges.filter((judge) => !isCrowd || judge.name === view.query.judge);
  chips.push(...named.map((judge) => chip(judge.name, outcomeText(judge), "", mistakeOf(judge))));
  const others = entry.judges.filter((judge) => !named.includes(judge));
  const camps = [...new Set(others.map((judge) => judge.label))].map((label) =>
    others.filter((judge) => judge.label === label),
  );
  for (const alike of camps.sort((one, other) => other.length - one.length)) {
    const who = `${alike.length} ${named.length ? "other" : "judge"}${alike.length > 1 ? "s" : ""}`;
    chips.push(chip(who, alike[0].label ?? "no label", "", alike.every(mistakeOf) ? mistakeOf(alike[0]) : ""));
  }
  return chips;
}

function chip(who, label, className, mistake) {
  const classes = `rows-chip ${mistake ? "is-wrong" : className}`;
  return make("span", classes, make("bdi", "", who), ": ", make("b", "", label), mistake && ` · ${mistake}`);
}

function outcomeText(outcome) {
  if (outcome.label == null) return "no label";
  return outcome.score == null ? outcome.label : `${Number(outcome.score.toFixed(2))} (${outcome.label})`;
}

function mistakeOf(judge) {
  const show = ["misses", "false-alarms", "skipped"].find((kind) => judge.marks & MARKS.get(kind));
  return show === "skipped" ? show : (KINDS.get(show)?.one ?? "");
}

/** Show how the request and the response start. Where a search found something elsewhere, show that too. */
function previewsOf(entry, terms) {
  const isMain = (part) => part.kind === "request" || part.kind === "response";
  const shown = entry.parts.filter((part) => isMain(part) && part.text);
  const replies = entry.judges.flatMap((judge) =>
    (judge.replies ?? []).map(({ text }) => ({ title: judge.name, text })),
  );
  for (const term of terms) {
    const hasIt = (part) => fold(part.text).includes(term);
    const other = shown.some(hasIt) ? null : [...entry.parts, ...replies].find(hasIt);
    if (other) shown.push(other);
  }
  return shown.map((part) => {
    const [match] = findTerms(part.text, terms)[0] ?? [0];
    const start = match > 2 * CHARS_BEFORE_MATCH ? match - CHARS_BEFORE_MATCH : 0;
    const end = start + PREVIEW_CHARS;
    const excerpt = `${start ? "…" : ""}${part.text.slice(start, end)}${end < part.text.length ? "…" : ""}`;
    const readable = excerpt.replace(new RegExp(IMAGE_MARK, "g"), "[image]").toWellFormed();
    const text = decorate(make("span", "rows-excerpt", readable), terms);
    text.dir = "auto";
    return make("span", "rows-preview", make("span", "rows-note", part.title), " ", text);
  });
}

function bodyOf(entry, view) {
  const body = make("div", "rows-body");
  const link = (text, rubric) => {
    const anchor = make("a", "", text);
    anchor.href = `#rows?${asParameters({ rubric, corpus: entry.corpus, row: entry.id })}`;
    return anchor;
  };
  const others = view.source.about.listings.filter((own) => own.corpus === entry.corpus && own.rubric !== entry.rubric);
  const tools = make("div", "rows-tools", link("Link to this row", entry.rubric));
  tools.append(...others.map(({ rubric }) => link(`Under ${rubric}`, rubric)));
  const parts = (...kinds) =>
    entry.parts.filter((part) => kinds.includes(part.kind)).map((part) => partOf(part, entry.images, view.terms));
  const before = parts("input", "history", "request", "step");
  const responses = make("div", "responses", ...parts("response"));
  const whole = entry.whole && wholeResponseOf(entry.whole, view.terms);
  const text = entry.parts.length > 0 && make("div", "row", ...before, responses, whole, ...parts("after"));
  const judges = entry.judges.toSorted((a, b) => (b.name === view.query.judge) - (a.name === view.query.judge));
  const human = view.listing.humanName && humanOf(entry, view);
  const raters = make("div", "rows-raters", human, ...judges.map((judge) => judgeOf(judge, view.terms)));
  body.append(make("div", "rows-columns", text, raters), tools);
  return body;
}

function partOf(part, images, terms) {
  const text = make("div", "text", make("div", "plain", part.text));
  if (part.html) text.innerHTML = part.html; // from web/rows.py, which lets none of the user's markup through
  showImages(text, images ?? {});
  return make(
    "section",
    `part ${part.kind}${part.tool ? " tool" : ""}`,
    make("h3", "", part.title),
    decorate(text, terms),
  );
}

/** The response that a sentence is from. A failing sentence is marked, and the row's own is bold. */
function wholeResponseOf(pieces, terms) {
  const elements = pieces.map(({ text, fails, own }) => make(own ? "b" : "span", fails ? "rows-failing" : "", text));
  const key = pieces.some((piece) => piece.fails)
    ? "Marked sentences fail, by their human label or else by most of the judges. This row’s is bold."
    : "No sentence is marked as failing. This row’s is bold.";
  const text = decorate(make("div", "text", make("div", "plain", ...elements)), terms);
  return make("section", "part", make("h3", "", "The whole response"), text, make("p", "rows-note", key));
}

/** Put each image in place of its mark. The report has room for only a few. */
function showImages(element, images) {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const mark = IMAGE_MARK.exec(texts.currentNode.data);
    if (!mark) continue;
    const rest = texts.currentNode.splitText(mark.index);
    rest.deleteData(0, mark[0].length);
    const image = { src: images[mark[0]], alt: "An image in this row" };
    rest.before(image.src ? Object.assign(make("img"), image) : "[image: the command `view` shows it]");
  }
}

function humanOf({ human }, view) {
  const name = view.listing.humanName === "reference" ? "Model-labelled reference" : "Human label";
  if (!human)
    return make(
      "div",
      "rows-rater",
      make("div", "rows-verdict", make("span", "", name), make("span", "rows-note", "none")),
    );
  const people = human.people.map(
    (person) => `${person.name}: ${person.label ? outcomeText(person) : REASONS[person.reason]}`,
  );
  return raterOf(name, human, "", [people.join(" · ")]);
}

function judgeOf(judge, terms) {
  const orders = judge.orders?.map((order, at) => `with ${"AB"[at]} shown first: ${outcomeText(order)}`).join("; ");
  const rater = raterOf(judge.name, judge, mistakeOf(judge), [
    judge.probability != null && `Probability of a strict class: ${judge.probability}`,
    orders && `Its label ${orders}.`,
    ...(judge.caveats ?? []).map((caveat) => CAVEATS[caveat]),
  ]);
  const folded = (title, ...content) => make("details", "", make("summary", "", title), ...content);
  const replies = (judge.replies ?? []).map(({ note, text }) =>
    quoted(note ? `Reply (${note})` : "Reply", text, terms),
  );
  if (judge.explanation)
    rater.append(quoted("Reason", judge.explanation, terms), folded("Its whole reply", ...replies));
  else rater.append(...replies);
  if (judge.prompt)
    rater.append(folded("Its prompt for this row", decorate(make("div", "rows-quote is-prompt", judge.prompt), [])));
  return rater;
}

function raterOf(name, outcome, mistake, notes) {
  const label = make(
    "span",
    `rows-chip${mistake ? " is-wrong" : ""}`,
    make("b", "", outcomeText(outcome)),
    mistake && ` · ${mistake}`,
  );
  const why = outcome.reason && `No label: ${REASONS[outcome.reason] ?? outcome.reason}.`;
  const lines = [why, ...notes].filter(Boolean).map((note) => make("p", "rows-note", note));
  return make("div", "rows-rater", make("div", "rows-verdict", make("bdi", "", name), label), ...lines);
}

function quoted(title, text, terms) {
  return make("div", "", make("p", "rows-note", title), decorate(make("div", "rows-quote", text), terms));
}
