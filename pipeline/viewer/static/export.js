// The rows that a query finds, on all their pages, as a CSV file.

const ROWS_AT_ONCE = 1000;
const NUMBER = /^[-+]?(\d{1,15}\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/;

/** As in core/text.py, a cell that a spreadsheet would run as a formula gets an apostrophe. */
function csvCell(value) {
  const text = String(value ?? "");
  const isRisky = /^[\s\x00-\x1f\x85]*[=+\-@]/.test(text) && !NUMBER.test(text);
  return `"${isRisky ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** List each column as its title, and the way to get its cell from an entry. */
function csvColumns(about, listings) {
  const columns = ["rubric", "corpus", "id"].map((name) => [name, (entry) => entry[name]]);
  const { responses, hasScores } = listings[0];
  for (const by of new Set(listings.flatMap((listing) => listing.groups.map(([name]) => name)))) {
    columns.push([by, (entry) => entry.groups.find(([name]) => name === by)?.[1]]);
  }
  if (about.hasText) {
    const ofKind = (entry, kind) => entry.parts.filter((part) => part.kind === kind);
    const titled = (kind) => (entry) =>
      ofKind(entry, kind)
        .map((part) => `[${part.title}]\n${part.text}`)
        .join("\n\n");
    const text = (kind, at) => (entry) => ofKind(entry, kind)[at]?.text;
    columns.push(["inputs", titled("input")], ["earlier turns", titled("history")], ["request", text("request", 0)]);
    columns.push(["steps", titled("step")]);
    columns.push(...responses.map((title, at) => [title.toLowerCase(), text("response", at)]));
  }
  const human = listings.some((listing) => listing.humanName === "reference") ? "reference" : "human";
  columns.push([`${human} label`, (entry) => entry.human?.label]);
  if (hasScores) columns.push([`${human} score`, (entry) => entry.human?.score]);

  const facts = [
    ["label", (judge) => judge.label],
    ["mistake", mistakeOf],
    ["why no label", (judge) => judge.reason],
  ];
  if (hasScores) facts.push(["score", (judge) => judge.score]);
  facts.push(["probability", (judge) => judge.probability]);
  if (about.hasText) {
    facts.push(["reason", (judge) => judge.explanation]);
    facts.push([
      "reply",
      (judge) => judge.replies?.map(({ note, text }) => (note ? `[${note}]\n${text}` : text)).join("\n\n"),
    ]);
  }
  for (const name of new Set(listings.flatMap((listing) => listing.judges.map((judge) => judge.name)))) {
    for (const [fact, get] of facts) {
      columns.push([`${name} ${fact}`, (entry) => entry.judges.filter((judge) => judge.name === name).map(get)[0]]);
    }
  }
  return columns;
}

async function exportRows(source, listings, query, reportProgress) {
  const columns = csvColumns(source.about, listings);
  const line = (cells) => `${cells.map(csvCell).join(",")}\r\n`;
  const pieces = ["\ufeff", line(columns.map(([title]) => title))]; // the mark tells Excel that this is UTF-8
  let done = 0;
  for (let total = 1; done < total;) {
    const { counts, entries } = await source.find(query, done, ROWS_AT_ONCE);
    pieces.push(new Blob(entries.map((entry) => line(columns.map(([, get]) => get(entry))))));
    total = counts[query.show ?? "all"];
    done += entries.length;
    reportProgress(done, total);
  }
  const url = URL.createObjectURL(new Blob(pieces, { type: "text/csv" }));
  Object.assign(make("a"), { href: url, download: `${query.show ?? "rows"}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  return done;
}
