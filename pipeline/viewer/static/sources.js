// Where rows come from: the data in this file, or the server of `view`. A query has the fields of `Query` in listing.py.

const MARKS = new Map([
  ["misses", 1],
  ["false-alarms", 2],
  ["skipped", 16],
  ["disagreements", 4],
  ["unlabelled", 8],
]);
const FIELDS = ["rubric", "corpus", "judge", "show", "label", "human", "by", "group", "search", "row"];

/** Read what `pack` in section.py wrote. */
function unpack(data) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function asParameters(query, more = {}) {
  const given = FIELDS.filter((name) => query[name] != null).map((name) => [name, query[name]]);
  return new URLSearchParams([...given, ...Object.entries(more)]).toString();
}

function judgesOf(entry, query) {
  return entry.judges.filter((judge) => query.judge == null || judge.name === query.judge);
}

function marksOf(entry, query) {
  return judgesOf(entry, query).reduce((marks, judge) => marks | judge.marks, 0);
}

/** The rows that report.html holds. It answers as `RowFinder` in search.py does. */
class HeldRows {
  #folded = new Map();

  constructor(about) {
    this.about = about;
  }

  async find(query, from, count) {
    const { counts, entries } = this.#all(query);
    return { counts, entries: entries.slice(from, from + count) };
  }

  count(query) {
    return this.#all(query).entries.length;
  }

  async whole(entry) {
    return entry;
  }

  #all(query) {
    const terms = searchTerms(query.search);
    const found = this.about.entries.filter(
      (entry) => this.#fits(entry, query) && terms.every((term) => this.#searched(entry).includes(term)),
    );
    const ofKind = (show) => found.filter((entry) => marksOf(entry, query) & MARKS.get(show));
    const counts = { all: found.length };
    for (const show of MARKS.keys()) counts[show] = ofKind(show).length;
    return { counts, entries: query.show ? ofKind(query.show) : found };
  }

  #fits(entry, query) {
    const judges = judgesOf(entry, query);
    return (
      entry.rubric === (query.rubric ?? this.about.listings[0].rubric) &&
      (query.corpus == null || entry.corpus === query.corpus) &&
      (query.row == null || entry.id === query.row) &&
      (query.judge == null || judges.length > 0) &&
      (query.label == null || judges.some((judge) => judge.label === query.label)) &&
      (query.human == null || entry.human?.label === query.human) &&
      (query.group == null || entry.groups.some(([by, value]) => value === query.group && by === (query.by ?? by)))
    );
  }

  #searched(entry) {
    if (!this.#folded.has(entry)) {
      const replies = entry.judges.flatMap((judge) => judge.replies ?? []);
      const texts = [entry.id, ...entry.groups.map(([, value]) => value)];
      texts.push(...[...entry.parts, ...replies].map((part) => part.text));
      this.#folded.set(entry, texts.map(fold).join("\n"));
    }
    return this.#folded.get(entry);
  }
}

/** Every row of the run, from `view`. */
class ServedRows {
  constructor(about) {
    this.about = about;
  }

  async find(query, from, count) {
    const response = await fetch(`rows?${asParameters(query, { from, count })}`).catch(() => {
      throw new Error("The server does not answer. Start “view” again, and open the address that it prints.");
    });
    if (!response.ok) throw new Error(`The server refused the request: ${await response.text()}`);
    return response.json();
  }

  /** A row that is asked for by its id comes with its Markdown laid out, and with any prompts. */
  async whole(entry) {
    return (await this.find({ rubric: entry.rubric, corpus: entry.corpus, row: entry.id }, 0, 1)).entries[0];
  }
}
