"""Texts in which laying out Markdown, or a browser itself, would hide a character."""

EXAMPLES = [
    "12*3*4 and 2**3**4",
    "__init__ and _private_",
    "--- a/file\n+++ b/file\n- old\n+ new",
    "| a |\n|---|\n| b | 42 | - |",
    "[a](http://other.test/page 'title') ![b](c.png)",
    "[a]: target",
    "<b>bold</b> <!-- comment -->",
    "&lt; &amp; &#8238;",
    "C:\\new\\*.txt \\(x\\)",
    "1250000. That is the total.",
    "007) Bond\n1. one\n1. two",
    "> 5 is true",
    "# comment #",
    "***",
    "```python\nx = 1\n```",
]
INVISIBLE = "\x00\x1b\x7f\x85\xad\u200b\u2028\u202e\u2066\u3164\ufeff\U000e0041"
CODES = {ord(character): f"⟨U+{ord(character):04X}⟩" for character in INVISIBLE}
PIECES = [
    *EXAMPLES, *INVISIBLE, "<script>", "<img src=x onerror=y>", "\n", "\n", "\n\n", "```", "~~~", "`", "**", "*", "_",
    "# ", "> ", "- ", "1. ", "| word ", "|", "\n|-|:-:|\n", '"', " ", "    ", "\t", "word", "w" * 70, "שלום", "\\",
]  # fmt: skip
