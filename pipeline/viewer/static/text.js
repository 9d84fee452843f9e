// Users' text: folding it for a search, and putting it on the page as text. `fold` and `searchTerms` have twins in
// search.py. INVISIBLE, which matches a character that has no shape, comes from web/rows.py.

const SPACES = /[\t-\r\x1c-\x20\x85\u1680\u2028\u2029]+/g;
const IGNORED =
  /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670\xad\u200b-\u200f\ufe0f]/g;
const PLAINER = { ß: "ss", ς: "σ", ø: "o", ł: "l", đ: "d", æ: "ae", œ: "oe", "‘": "'", "’": "'", "“": '"', "”": '"' };
const HAS_PLAINER = new RegExp(`[${Object.keys(PLAINER).join("")}]`, "g");
const MAX_HIGHLIGHTS = 200;

function foldLetters(text) {
  const lower = text.normalize("NFKD").replace(IGNORED, "").toUpperCase().toLowerCase();
  return lower.replace(HAS_PLAINER, (letter) => PLAINER[letter]).normalize("NFC");
}

function fold(text) {
  return foldLetters(text).split(SPACES).filter(Boolean).join(" ");
}

function searchTerms(search) {
  const terms = [...fold(search ?? "").matchAll(/"([^"]*)"|[^ "]+/g)].map((match) => fold(match[1] ?? match[0]));
  return terms.filter(Boolean);
}

/** Give the [start, end] of each place where a term stands in the text as it was written, in order. */
function findTerms(text, terms) {
  const whole = terms.length ? fold(text) : "";
  if (!terms.some((term) => whole.includes(term))) return [];
  const pieces = [],
    starts = [];
  let start = 0;
  for (const character of text) {
    const piece = (character < "\x80" ? character.toLowerCase() : foldLetters(character)).replace(SPACES, " ");
    if (piece && (piece !== " " || pieces.at(-1) !== " ")) {
      pieces.push(piece);
      for (let unit = 0; unit < piece.length; unit++) starts.push(start);
    }
    start += character.length;
  }
  const folded = pieces.join(""),
    places = [];
  for (const term of terms) {
    let at = folded.indexOf(term);
    for (let count = 0; at >= 0 && count < MAX_HIGHLIGHTS; count++) {
      places.push([starts[at], starts[at + term.length] ?? text.length]);
      at = folded.indexOf(term, at + term.length);
    }
  }
  return places.sort((one, other) => one[0] - other[0]);
}

/** Mark the search terms in an element's text, and show each invisible character as its code. */
function decorate(root, terms) {
  replaceText(root, (text) => {
    const pieces = [];
    let done = 0;
    for (const [start, end] of findTerms(text, terms)) {
      if (start < done) continue;
      pieces.push(text.slice(done, start), make("mark", "", text.slice(start, end)));
      done = end;
    }
    return [...pieces, text.slice(done)];
  });
  const codeOf = (character) => `⟨U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;
  replaceText(root, (text) =>
    text.split(INVISIBLE).map((piece, at) => (at % 2 ? make("span", "invisible", codeOf(piece)) : piece)),
  );
  return root;
}

function replaceText(root, piecesOf) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT),
    nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const fragment = new DocumentFragment();
    for (const piece of piecesOf(node.data)) fragment.append(piece);
    if (fragment.childNodes.length > 1) node.replaceWith(fragment);
  }
}

/** Make an element. A child that is a string becomes text, never markup, and an empty one is left out. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}
