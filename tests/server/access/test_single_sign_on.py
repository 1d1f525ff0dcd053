import aiohttp
import pytest
from joserfc.jwk import ECKey

from testbed.server import serving
from tests.server.access.provider import CLIENT_ID, CLIENT_SECRET, local_provider

GROUPS = [
    {"name": "sre", "role": "administrator"},
    {"name": "staff", "role": "viewer"},
    {"name": "shop-oncall", "role": "operator", "projects": ["shop", "not yet made"]},
]


class Visitor:
    def __init__(self, api, provider, browser):
        self.api, self.provider, self.browser = api, provider, browser

    async def log_in(self, destination="/fleet", **claims):
        """The status and the path at which the browser ends up."""
        self.provider.claims = {"sub": "17", "preferred_username": "ana"} | claims
        async with self.browser.get(f"{self.api.url}/login/oidc", params={"next": destination}) as page:
            return page.status, page.url.path

    async def session(self):
        async with self.browser.get(f"{self.api.url}/api/v1/session") as answer:
            return await answer.json() if answer.ok else None


@pytest.fixture
async def visitor(tmp_path):
    (secret := tmp_path / "secret").write_text(CLIENT_SECRET)
    oidc = {"client_id": CLIENT_ID, "client_secret_file": str(secret), "groups": GROUPS}
    async with (
        local_provider() as provider,
        serving(tmp_path, oidc=oidc | {"issuer": provider.url}) as api,
        aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser,
    ):
        await api.post("projects", {"name": "shop", "hosts": ["web*"]})
        yield Visitor(api, provider, browser)


async def test_groups_set_the_role_and_projects_at_each_log_in(visitor):
    assert await visitor.log_in(groups=["staff", "shop-oncall"]) == (200, "/fleet")
    session = await visitor.session()
    assert (session["name"], session["role"], session["hosts"]) == ("ana", "operator", ["web*"])

    visitor.provider.more_claims = {"groups": ["sre"]}
    assert await visitor.log_in("//127.0.0.1:1/", preferred_username="renamed") == (200, "/")
    assert [(each["name"], each["role"]) for each in await visitor.api.items("users")] == [
        ("ana", "administrator")
    ]

    assert (await visitor.log_in(groups=["alumni"]))[0] == 403
    assert await visitor.session() is None


async def test_the_providers_user_does_not_become_a_local_user_of_the_same_name(visitor):
    await visitor.api.post("users", {"name": "Ana", "role": "administrator"})
    assert (await visitor.log_in(groups=["staff"]))[0] == 409
    assert await visitor.session() is None


async def test_an_id_token_that_is_not_right_lets_nobody_in(visitor):
    for wrong in ({"aud": "another"}, {"iss": "https://another.example.org"}, {"exp": 1}, {"nonce": "old"}):
        assert (await visitor.log_in(groups=["sre"], **wrong))[0] == 502, wrong
    visitor.provider.signing_key = ECKey.generate_key("P-256")
    assert (await visitor.log_in(groups=["sre"]))[0] == 502
    assert await visitor.session() is None


async def test_a_log_in_ends_only_in_the_browser_that_began_it(visitor):
    visitor.provider.claims = {"sub": "17", "groups": ["sre"]}
    start = f"{visitor.api.url}/login/oidc"
    async with visitor.api.session.get(start, allow_redirects=False) as elsewhere:
        link = elsewhere.headers["Location"]
    for _ in ("with no log-in of its own", "with one"):
        async with visitor.browser.get(link) as page, visitor.browser.get(start, allow_redirects=False):
            assert page.status == 410
    assert await visitor.session() is None
