// The form: it shows a query, and reports each change that the reader makes.

const TYPING_PAUSE_MS = 250;

/** Give the listings that a query is about. */
function listingsOf(about, query) {
  const rubric = query.rubric ?? about.listings[0].rubric;
  return about.listings.filter((own) => own.rubric === rubric && own.corpus === (query.corpus ?? own.corpus));
}

/** Count each kind of row in the whole run, where the query is plain enough for that to be known without the rows. */
function countsInRun(about, query) {
  if (["label", "human", "group", "search", "row"].some((name) => query[name] != null)) return null;
  const counted = listingsOf(about, query).flatMap((listing) =>
    query.judge == null ? [listing] : listing.judges.filter((judge) => judge.name === query.judge),
  );
  const sum = (kind) => counted.reduce((total, { counts }) => total + counts[kind], 0);
  return Object.fromEntries([...KINDS.keys()].map((kind) => [kind, sum(kind)]));
}

class Filters {
  #form;
  #about;
  #typing;

  /** `change` gets the fields that changed. */
  constructor(form, about, change) {
    this.#form = form;
    this.#about = about;
    const search = form.elements.search;
    search.placeholder = about.hasText ? "Words, an id, or “an exact phrase”" : "An id or a group";
    for (const [kind, { title }] of KINDS) {
      const radio = Object.assign(make("input"), { type: "radio", name: "show", value: kind });
      form.querySelector(".rows-kinds").append(make("label", "", radio, `${title} `, make("b")));
    }
    const report = (fields) => {
      clearTimeout(this.#typing);
      change({ search: search.value || null, ...fields });
    };
    search.addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(report, TYPING_PAUSE_MS);
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      report({});
    });
    form.addEventListener("change", ({ target }) => {
      if (target.name === "show") report({ show: MARKS.has(target.value) ? target.value : null });
      else if (target !== search) report(target.selectedOptions[0].fields);
    });
  }

  show(query) {
    const { elements } = this.#form;
    const all = this.#about.listings,
      listings = listingsOf(this.#about, query);
    const distinct = (from, get) => [...new Set(from.flatMap(get))];
    const offer = (name, anything, values, more) => {
      const options = values.map((value) => [value, { [name]: value, ...more }]);
      this.#fill(name, query, anything ? [[anything, { [name]: null }], ...options] : options);
    };
    const classes = distinct(listings, (listing) => listing.classes);
    const hasHumanLabels = listings.some((listing) => listing.humanName);
    const judges = distinct(listings, (listing) => listing.judges.map((judge) => judge.name));
    const corpora = distinct(all, (listing) => listing.corpus);
    offer(
      "rubric",
      null,
      distinct(all, (listing) => listing.rubric),
      { label: null, human: null },
    );
    offer("corpus", corpora.length > 1 && "All corpora", corpora);
    offer("judge", judges.length > 1 && "Any judge", judges);
    offer("label", "Any label", classes);
    offer("human", "Any label", hasHumanLabels ? classes : []);
    const isModelLabelled = listings.some((listing) => listing.humanName === "reference");
    elements.human.previousElementSibling.textContent = isModelLabelled ? "Reference label" : "Human label";

    const groups = listings.flatMap((listing) => listing.groups);
    const groupOptions = distinct(groups, ([by]) => by).flatMap((by) =>
      distinct(groups, ([name, values]) => (name === by ? values : [])).map((group) => [
        `${by}: ${group || "(blank)"}`,
        { by, group },
      ]),
    );
    this.#fill("group", query, [["All groups", { by: null, group: null }], ...groupOptions]);

    if (elements.search.value !== (query.search ?? "")) elements.search.value = query.search ?? "";
    elements.show.value = query.show ?? "all";
    const canOccur = {
      misses: hasHumanLabels,
      "false-alarms": hasHumanLabels,
      skipped: listings.some((listing) => listing.counts.skipped > 0),
      disagreements: judges.length > 1,
    };
    for (const radio of elements.show) radio.parentElement.hidden = canOccur[radio.value] === false && !radio.checked;
    this.#form.querySelector("#rows-meaning").textContent = meaning(query, listings[0] ?? all[0]);
  }

  showCounts(counts) {
    for (const radio of this.#form.elements.show)
      radio.parentElement.lastChild.textContent = figure(counts[radio.value]);
  }

  /** Each option is a title, and the fields that it sets. A value that only a link names gets an option too. */
  #fill(name, query, options) {
    const select = this.#form.elements[name];
    const isChosen = ([, fields]) =>
      fields[name] === query[name] && fields.by === (name === "group" ? (query.by ?? fields.by) : undefined);
    if (query[name] != null && !options.some(isChosen)) {
      options.push([
        query[name] || "(blank)",
        name === "group" ? { by: query.by, group: query.group } : { [name]: query[name] },
      ]);
    }
    select.replaceChildren(...options.map(([title, fields]) => Object.assign(new Option(title), { fields })));
    select.selectedIndex = query[name] == null ? 0 : options.findIndex(isChosen);
    select.parentElement.hidden = options.length < 2;
  }
}
