import shutil
import time

import pytest

from knockon.core.errors import Conflict, Gone, InputError, Refusal
from knockon.core.times import DAY_S
from knockon.server.access import Caller
from knockon.server.access.passwords import hash_password
from testbed.server import access_in
from testbed.support import ROOT

PASSWORD = "correct horse café"


@pytest.fixture
def access(tmp_path):
    with access_in(tmp_path) as access:
        yield access


def key_of(link):
    return link.removeprefix("/welcome?key=")


def pass_time(monkeypatch, seconds):
    later = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: later)


async def test_the_first_start_link_makes_one_administrator_and_then_is_dead(access):
    before_restart, link = access.first_start_path(), access.first_start_path()
    hashed = await hash_password(PASSWORD)
    with pytest.raises(Refusal, match="used or has expired"):
        access.users.redeem_link(key_of(before_restart), "eve", hashed)
    assert access.users.redeem_link(key_of(link), "ana", hashed).role == "administrator"
    with pytest.raises(Refusal, match="used or has expired"):
        access.users.redeem_link(key_of(link), "eve", hashed)
    assert access.first_start_path() is None


async def test_a_password_link_works_once_for_its_own_user_and_ends_her_sessions(access):
    access.users.add("ana", "viewer")
    session, key = access.sessions.open("ana"), key_of(access.users.new_link("ana"))
    assert access.users.redeem_link(key, "someone else", await hash_password(PASSWORD)).name == "ana"
    assert access.sessions.caller(session) is None
    await access.sessions.check_password("Ana", "correct horse cafe\N{COMBINING ACUTE ACCENT}", "home")
    with pytest.raises(Refusal):
        access.users.link_owner(key)


@pytest.mark.limit("a session; a one-time link")
def test_links_sessions_and_tokens_expire(access, monkeypatch):
    access.users.add("ana", "viewer")
    session, key = access.sessions.open("ana"), key_of(access.users.new_link("ana"))
    _, secret = access.tokens.create("ci", "viewer", lasts_s=14 * DAY_S)
    pass_time(monkeypatch, DAY_S - 60)
    assert access.users.link_owner(key) == "ana"
    pass_time(monkeypatch, 60)
    with pytest.raises(Gone, match="has expired"):
        access.users.link_owner(key)
    pass_time(monkeypatch, 13 * DAY_S - 60)
    assert access.sessions.caller(session) and access.token_caller(secret)
    pass_time(monkeypatch, 60)
    assert access.sessions.caller(session) is access.token_caller(secret) is None


async def test_an_unknown_name_an_invited_user_and_a_wrong_password_get_the_same_answer(access):
    access.users.add("ana", "viewer", hashed=await hash_password(PASSWORD))
    access.users.add("invited", "viewer")
    for name in ("nobody", "invited", "ana"):
        with pytest.raises(Refusal, match="the name or the password is wrong"):
            await access.sessions.check_password(name, "", "home")


async def test_the_files_are_private_and_hold_no_secret(access, tmp_path):
    access.users.add("ana", "viewer", hashed=await hash_password(PASSWORD))
    link, (_, token) = access.users.new_link("ana"), access.tokens.create("ci", "sender")
    secrets = [PASSWORD, key_of(link), token, access.sessions.open("ana")]
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"$argon2id$" in stored
    assert not [secret for secret in secrets if secret.encode() in stored]
    assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}


def test_a_change_of_role_or_project_reaches_an_open_session(access):
    access.projects.put("shop", ["web*"])
    access.users.add("ana", "operator")
    session = access.sessions.open("ana")
    access.users.change("ana", "viewer", ["shop"])
    access.projects.put("shop", ["web1"])
    assert access.sessions.caller(session) == Caller("ana", "viewer", ("web1",), ("shop",))
    access.users.remove("ana")
    access.users.add("ana", "administrator")
    assert access.sessions.caller(session) is None


def test_a_project_in_use_cannot_be_removed_or_mistyped(access):
    access.projects.put("shop", ["web*"])
    access.tokens.create("ci", "viewer", ["shop"])
    with pytest.raises(Refusal, match="still has members or tokens: ci"):
        access.projects.remove("shop")
    with pytest.raises(InputError, match="did you mean 'shop'"):
        access.users.add("ana", "viewer", ["shpo"])
    with pytest.raises(InputError, match="cannot be confined"):
        access.users.add("ana", "administrator", ["shop"])


def test_the_last_administrator_stays_one(access):
    access.users.add("ana", "administrator", hashed="x")
    access.users.add("invited", "administrator")
    for leave in (lambda: access.users.remove("ANA"), lambda: access.users.change("ana", "viewer", None)):
        with pytest.raises(Refusal, match="last administrator"):
            leave()
    access.users.set_password("invited", "x")
    access.users.remove("ana")
    assert [user.name for user in access.users.all()] == ["invited"]


def test_an_empty_environment_token_lets_nobody_in(tmp_path):
    with access_in(tmp_path, admin_token=" ") as access:
        assert access.token_caller("") is None


@pytest.mark.limit("saved queries")
def test_saved_queries_are_limited_and_go_with_their_owner(access):
    access.users.add("ana", "viewer")
    for number in range(200):
        access.saved_queries.put("ana", str(number), "{}")
    access.saved_queries.put("ana", "0", "{}")
    with pytest.raises(Conflict, match="remove one first"):
        access.saved_queries.put("ana", "one more", "{}")
    access.saved_queries.put("ben", "one more", "{}")
    access.users.remove("ana")
    assert access.saved_queries.of("ana") == {}


async def test_a_file_of_version_1_opens_whole(tmp_path):
    path = tmp_path / "access.db"
    shutil.copy(ROOT / "tests/formats/access-v1/access.db", path)
    with access_in(tmp_path) as access:
        await access.sessions.check_password("ana", PASSWORD, "home")
        assert [(project.name, project.members) for project in access.projects.all()] == [("shop", ["ana"])]
        assert access.token_caller("only-for-this-test").hosts == ("web*",)
        assert list(access.saved_queries.of("ana")) == ["all"]
