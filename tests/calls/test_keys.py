"""Every route sends the key that litellm would, without `api_key_env`."""

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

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


def test_vertex_is_called_with_a_service_accounts_token(project, provider):
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    account = {"type": "service_account", "project_id": "p", "client_email": "judge@p.example"}
    account |= {"private_key": private_key.decode(), "token_uri": f"{provider.url}/token"}
    project.write(".env", f"VERTEXAI_CREDENTIALS={project.write('account.json', account)}")
    provider.pages["/token"] = {"access_token": KEY, "expires_in": 3600}
    judge = {"model": "vertex_ai/gemini-2.5-flash", "api_base": f"{provider.url}/v1/models/m"}
    assert project.set_up(responses(1), [judge]).run().complete
    assert [keys_sent(call) for call in provider.calls] == [{KEY}]
