"""Every route sends the key that litellm would, without `api_key_env`."""

import pytest

from tests.support.project import responses

KEY = "the-right-key-0123"


def keys_sent(call):
    headers = {name.lower(): value for name, value in call.headers.items()}
    return {headers[name].removeprefix("Bearer ") for name in ("authorization", "api-key") if name in headers}


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("azure/m", "AZURE_API_KEY"),
        ("azure/m", "AZURE_OPENAI_API_KEY"),
        ("azure/m", "AZURE_AD_TOKEN"),
        ("azure_ai/m", "AZURE_AI_API_KEY"),
        ("together_ai/m", "TOGETHERAI_API_KEY"),
        ("litellm_proxy/m", "LITELLM_PROXY_API_KEY"),
        ("fireworks_ai/m", "FIREWORKS_API_KEY"),
    ],
)
def test_every_route_sends_the_providers_own_key(project, provider, model, variable):
    project.write(".env", f"{variable}={KEY}\nOPENAI_API_KEY=another-key-0123")
    for route in ("litellm", "direct", "batch"):
        project.set_up(responses(1), [provider.judge_of(model, route)]).run(cache=project.folder / f"{route}.sqlite")
    assert [keys_sent(call) for call in provider.calls] == [{KEY}] * 3


@pytest.mark.parametrize(("model", "expected"), [("gemini/m", {KEY}), ("together_ai/m", set()), ("unheard/of", set())])
def test_a_direct_call_gets_no_other_providers_key(project, provider, model, expected):
    project.write(".env", f"GOOGLE_API_KEY={KEY}\nOPENAI_API_KEY=another-key-0123")
    project.set_up(responses(1), [provider.judge_of(model, "direct")]).run()
    assert [keys_sent(call) for call in provider.calls] == [expected]
