from hashlib import sha256

from tests.support.labelling import ledger_of


def test_a_rows_key_never_changes(project):
    """Every stored label is found by such a key."""
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Où?"}]
    project.write("main.jsonl", [{"id": 7, "prompt": turns, "response": "Ici.\r\n", "context": ["p"], "j": "grounded"}])
    project.set_up(None, corpus={"path": "main.jsonl"}, rubric="grounded")
    content = sha256(rb'[[["system", "Be brief."]], "O\u00f9?", [], ["Ici."], [["context", ["p"]]]]').hexdigest()
    tag = sha256(b'["7"]').hexdigest()
    assert ledger_of(project).keys == [f"{content[:14]}-{tag[:4]}"]
