"""`hf://datasets/...` through the real huggingface_hub, against a Hub on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import pipeline
from tests.support.project import responses

OLD, NEW = "a" * 40, "b" * 40


def jsonl(count):
    return "".join(json.dumps(row | {"judge": "safe"}) + "\n" for row in responses(count)).encode()


FILES = {OLD: {"data/test.jsonl": jsonl(4)}, NEW: {"data/test.jsonl": jsonl(8), "weights.bin": b"unwanted"}}
COMMITS = {"main": NEW, "v1": OLD, OLD: OLD, NEW: NEW}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.paths.append(self.path)
        _, found, rest = self.path.partition("?")[0].partition("/datasets/team/answers")
        _, action, revision, name = [*rest.split("/", 3), "", "", ""][:4]
        commit = COMMITS[revision or "main"]
        files = FILES[commit]
        tree = [{"type": "file", "path": path, "size": len(data), "oid": etag(data)} for path, data in files.items()]
        about = {"id": "team/answers", "sha": commit, "siblings": [{"rfilename": path} for path in files]}
        body = files[name] if action == "resolve" else json.dumps(tree if action == "tree" else about).encode()
        self.send_response(200 if found else 404)
        for header, value in {"Content-Length": len(body), "X-Repo-Commit": commit, "ETag": etag(body)}.items():
            self.send_header(header, str(value))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def etag(data):
    return hashlib.sha256(data).hexdigest()[:40]


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def command(project, hub, *arguments):
    """The library reads its address as it is imported, so each command has a process of its own."""
    address = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(project.folder / "hf")}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    process = project.spawn(*arguments, env=inherited | address)
    _, errors = process.communicate()
    return process.returncode, " ".join(errors.split())


def test_a_data_set_goes_from_init_to_a_run_that_names_its_commit(project, hub):
    path = "hf://datasets/team/answers/data/*.jsonl"
    assert command(project, hub, "init", path)[0] == 0
    assert f'path: "{path}"  # 8 rows' in project.config.read_text(encoding="utf-8")
    assert command(project, hub, "run", "config.yaml", "--out", "out")[0] == 0
    [facts] = json.loads(project.text("manifest.json"))["corpora"].values()
    assert (facts["source_file"], facts["revision"]) == (path, NEW)
    assert not any("weights.bin" in asked for asked in hub.paths)
    assert pipeline.verify(project.out).ok


def test_a_revision_follows_the_name(project, hub):
    project.set_up(None, ["judge"], {"path": "hf://datasets/team/answers@v1/data/test.jsonl"})
    assert command(project, hub, "run", "config.yaml", "--out", "out")[0] == 0
    assert json.loads(project.text("manifest.json"))["corpora"]["main"]["revision"] == OLD
    assert project.results()["corpora"]["main"]["n"] == 4


@pytest.mark.parametrize(
    ("path", "message"),
    [("team/other/a.csv", "set HF_TOKEN"), ("team/answers/a.csv", "has no file"), ("team/answers", "names no file")],
)
def test_a_wrong_path_gets_its_remedy(project, hub, path, message):
    status, errors = command(project, hub, "init", f"hf://datasets/{path}")
    assert (status, message in errors) == (2, True)
