import httpx
import pytest
from aiohttp import web

from pipeline.errors import InputError
from pipeline.web.server import PageServer


async def hello(request):
    return web.Response(text="hello")


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    (folder / "page.js").write_text("let page;")
    return folder


@pytest.fixture(scope="module")
def url(static):
    server = PageServer([web.get("/", hello), web.post("/", hello)], static)
    with server.running():
        yield server.url


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "text"), [("", "hello"), ("static/page.js", "let page;"), ("shared/row.css", ".responses")]
)
def test_routes_and_files_are_served_under_the_secret_path(client, url, path, text):
    assert text in client.get(url + path).text


@pytest.mark.parametrize("path", ["/", "/guess/", "/shared/row.css"])
def test_a_request_without_the_token_is_refused(client, url, path):
    assert client.get(httpx.URL(url).join(path)).status_code == 403


@pytest.mark.parametrize("headers", [{"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}])
def test_another_sites_page_is_refused_even_with_the_token(client, url, headers):
    assert client.post(url, headers=headers).status_code == 403


def test_a_tunnel_to_another_port_is_let_in(client, url):
    assert client.post(url, headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}).text == "hello"


def test_the_browser_is_told_to_load_nothing_from_elsewhere(client, url):
    assert client.get(url).headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_a_port_in_use_gives_the_remedy(url, static):
    with pytest.raises(InputError, match="Leave out --port"):
        PageServer([], static, httpx.URL(url).port)
