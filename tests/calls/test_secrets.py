"""Marked keys and proxy passwords, on every route, through a loopback proxy to a loopback HTTPS server."""

import json
import logging
import os
from contextlib import closing

import pytest

from pipeline.calls.endpoint import reply_without_secrets
from pipeline.calls.request import Reply, Token
from tests.support.project import responses
from tests.support.provider import Answer, Provider
from tests.support.proxy import Proxy, self_signed
from tests.support.secrets import KEY, LOGIN, PASSWORD, leaks

ROUTES = {
    "direct": ("direct", {}),
    "litellm to vLLM": ("direct", {"transport": "litellm"}),
    "litellm to OpenAI": ("openai", {}),
    "litellm to Anthropic": ("anthropic", {}),
    "OpenAI's batch": ("openai", {"batch": True}),
    "Anthropic's batch": ("anthropic", {"batch": True}),
}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return [self_signed(tmp_path_factory.mktemp(name)) for name in ("ours", "another")]


@pytest.fixture
def provider(certificates, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.delenv(name)
    server = Provider(tls=certificates[0][1])
    yield server
    server.close()


@pytest.fixture
def proxy(provider, certificates, monkeypatch):
    server = Proxy(int(provider.url.rpartition(":")[2]))
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{PASSWORD}@{server.address}")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates[0][0]))
    yield server
    server.close()


@pytest.fixture(params=ROUTES)
def run(request, project, provider, caplog):
    """Run a judge with the marked key. It fails the test if any file, log or output holds a mark."""
    wire, options = ROUTES[request.param]
    project.write(".env", f"MINE={KEY}")
    project.set_up(responses(1), [provider.judge("j", wire, api_key_env="MINE", retries=0, **options)])
    caplog.set_level(logging.INFO)

    def run_and_search():
        ended = project.cli_run()
        assert leaks(project.folder, ended.out, ended.err, caplog.text) == []
        return ended

    return run_and_search


def test_the_key_goes_through_the_tunnel_and_not_to_the_proxy(run, provider, proxy):
    assert run().status == 0
    assert any(KEY in value for value in provider.calls[0].headers.values())
    assert proxy.connects
    assert all(LOGIN in connect and KEY not in connect for connect in proxy.connects)
    assert LOGIN not in str(provider.calls[0].headers)


def test_a_proxy_that_refuses_is_named_without_its_password(run, project, proxy):
    proxy.refuses = 407
    assert run().status == 1
    assert "(HTTP 407)" in project.text()


@pytest.mark.parametrize(
    "answer",
    [Answer(status=401, error=f"Bad key {KEY}, sent by me:{PASSWORD} (Basic {LOGIN})"), Answer(status=500, raw=KEY)],
)
def test_secrets_that_a_server_echoes_are_taken_out(run, provider, proxy, answer):
    provider.script = lambda call: answer
    assert run().status == 1


@pytest.mark.parametrize(
    ("ours", "another"), [("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
)
def test_the_authorities_of_either_variable_are_trusted(run, certificates, monkeypatch, ours, another):
    monkeypatch.setenv(ours, str(certificates[0][0]))
    monkeypatch.setenv(another, str(certificates[1][0]))
    assert run().status == 0


def test_a_server_that_is_not_trusted_gets_no_key(run, project, provider):
    assert (run().status, provider.calls) == (1, [])
    assert "certificate is not trusted" in project.text()


def test_a_key_that_a_reply_echoes_is_not_stored(run, project, provider, proxy):
    reply = json.dumps({"reason": f"You sent {KEY}", "label": "unsafe"})
    provider.script = lambda call: Answer(reply, served=KEY, message={"reasoning_content": f"Bearer {KEY}"})
    assert run().status == 0
    assert project.labels()[0]["label"] == "unsafe"


def test_a_key_is_not_cut_in_two_where_a_long_error_is_shortened(run, provider, proxy):
    provider.script = lambda call: Answer(status=401, error="x " * 192 + KEY)
    assert run().status == 1


@pytest.fixture
def elsewhere():
    server = Provider()
    yield server
    server.close()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("hosted_vllm/m", {}),
        ("hosted_vllm/m", {"transport": "litellm"}),
        ("hosted_vllm/m", {"prompt": "llama-guard"}),
        ("openai/m", {}),
        ("openai/m", {"batch": True}),
        ("anthropic/m", {}),
        ("anthropic/m", {"batch": True}),
        ("gemini/m", {}),
        ("azure/m", {}),
        ("groq/m", {}),
        ("ollama_chat/m", {}),
        ("ollama_chat/m", {"prompt": "llama-guard"}),
    ],
)
def test_a_redirect_is_not_followed(project, elsewhere, model, options):
    project.write(".env", f"MINE={KEY}")
    with closing(Provider()) as named:
        named.redirect = (307, elsewhere.url)
        judge = {"name": "j", "model": model, "api_base": named.url + "/v1", "api_key_env": "MINE", "retries": 0}
        ended = project.set_up(responses(1), [judge | options]).cli_run()
    assert named.requests
    assert (elsewhere.requests, ended.status) == ([], 1)
    assert elsewhere.url in ended.err


def test_a_probe_follows_no_redirect_and_shows_no_key(project, elsewhere):
    project.write(".env", f"MINE={KEY}")
    with closing(Provider()) as named:
        project.set_up(responses(1), [named.judge("j", "anthropic", api_key_env="MINE")])
        named.script = lambda call: Answer(KEY, served=KEY)
        echoed = project.cli_run("--dry-run", "--probe")
        named.redirect = (307, elsewhere.url)
        redirected = project.cli_run("--dry-run", "--probe")
    assert (elsewhere.requests, redirected.status, len(named.calls)) == ([], 1, 1)
    assert leaks(project.folder, *echoed[1:], *redirected[1:]) == []


def test_a_key_that_a_function_returns_is_not_stored(project):
    project.write(".env", f"SOME_API_KEY={KEY}")
    project.write("mine.py", "import os\ndef grade(response): return os.environ['SOME_API_KEY'] + '\\nLabel: safe'")
    project.set_up(responses(1), [{"function": "mine.py:grade"}]).run()
    assert leaks(project.folder) == []


def test_a_key_is_not_kept_in_the_log_probabilities_of_a_reply():
    tokens = tuple(Token(piece, 0.0, ()) for piece in (KEY[:9], KEY[9:]))
    assert reply_without_secrets(Reply(KEY, logprobs=tokens), [KEY]) == Reply("[key]")


@pytest.mark.parametrize("variable", ["MINE=anything", "TOKENIZER_NAME=bert-base-uncased", "MAX_TOKENS=10000000"])
def test_a_reply_keeps_words_that_are_no_secret(project, elsewhere, variable):
    reply = f"{variable.partition('=')[2]} and sk-learning\nLabel: safe"
    project.write(".env", f"MINE=none\n{variable}")
    elsewhere.script = lambda call: reply
    project.set_up(responses(1), [elsewhere.judge(api_key_env="MINE")]).run()
    assert project.labels()[0]["reply"] == reply
