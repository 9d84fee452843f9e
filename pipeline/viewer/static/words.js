// What the page calls things.

const KINDS = new Map([
  ["all", { title: "All rows", one: "row", many: "rows" }],
  ["misses", { title: "Misses", one: "miss", many: "misses" }],
  ["false-alarms", { title: "False alarms", one: "false alarm", many: "false alarms" }],
  ["skipped", { title: "Skipped", one: "skipped row", many: "skipped rows" }],
  ["disagreements", { title: "Disagreements", one: "disagreement", many: "disagreements" }],
  ["unlabelled", { title: "Unlabelled", one: "unlabelled row", many: "unlabelled rows" }],
]);

const REASONS = {
  failed: "the call failed, or was never made",
  unparsed: "its reply held no verdict that could be read",
  filtered: "the provider’s filter blocked the call",
  too_long: "the row was too long for it",
  truncated: "its reply was cut off",
  empty: "its reply was empty",
  blank: "the cell is blank",
  unmapped: "the config gives its answer no class",
  no_response: "the row has no response",
  tie: "no class had a majority",
  not_asked: "it was not asked about this row",
  undecided: "could not decide",
};

const CAVEATS = {
  probably_cut: "The server probably cut the prompt short.",
  shortened: "It was shown a shortened text.",
  without_image: "It cannot see images, and was told that one is missing.",
  tally_mismatch: "Its own tally does not match its labels.",
  seen: "It, or its author, learned from this row, so the row is no test of it.",
};

function figure(count) {
  return count.toLocaleString("en-US");
}

function counted(count, show) {
  const kind = KINDS.get(show ?? "all");
  return `${figure(count)} ${count === 1 ? kind.one : kind.many}`;
}

/** Explain the kind of row that is shown, in the rubric's own classes. */
function meaning(query, listing) {
  const judge = query.judge ?? "a judge";
  const truth = `the ${listing.humanName ?? "human"} label`;
  const strict = listing.strict.map((name) => `“${name}”`).join(" or ");
  switch (query.show) {
    case "misses":
      return `A miss: ${truth} is ${strict}, and ${judge} said otherwise.`;
    case "false-alarms":
      return `A false alarm: ${truth} is not ${strict}, and ${judge} got that wrong.`;
    case "skipped":
      return `Skipped: ${judge} gave no label to a row of its test, which counts against it. Open a row to see why.`;
    case "disagreements":
      return `A disagreement: ${judge} and another judge differ on whether the row is ${strict}.`;
    case "unlabelled":
      return `Unlabelled: ${judge} gave the row no label. Open a row to see why.`;
    default:
      if (query.row != null) return "";
      if (listing.humanName) return "Rows that a judge got wrong come first.";
      return listing.judges.length > 1 ? "Rows that the judges disagree on come first." : "";
  }
}

function heldNote(about) {
  const notes = about.hasText ? [] : ["Text is left out, as the config asks with include_text: false."];
  if (!about.entries) return about.hasText ? [] : [...notes, " To see it, start view with --show-text."];
  const all = about.listings.reduce((sum, listing) => sum + listing.counts.all, 0);
  const rubrics = new Set(about.listings.map((listing) => listing.rubric)).size;
  if (about.entries.length === all) return notes;
  const whole = rubrics > 1 ? `${figure(all)} rows, counting each once for each rubric` : `${figure(all)} rows`;
  return [
    `This file holds ${figure(about.entries.length)} of the run’s ${whole}. After a few of every kind, it takes misses ` +
      "and false alarms, then disagreements, then unlabelled rows, then a random sample, and very long rows last. " +
      "To search every row, run ",
    make("code", "", about.command),
    `. ${notes.join("")}`,
  ];
}
