"""Getting in, and letting others in, in a browser."""

from playwright.sync_api import expect

from testbed.browser import ODD_EVENT, ODD_HOST
from testbed.server import event
from testbed.support import call_knockon

PASSWORD = "correct horse battery"
ODD_NAME = '<b>"Zoë"/李'


def fill_in(page, button, **fields):
    for name, value in fields.items():
        page.locator(f"[name={name}]:visible").fill(value)
    page.get_by_role("button", name=button, exact=True).click()


def revealed(page):
    field = page.locator("#reveal input")
    expect(field).to_be_visible()
    value = field.input_value()
    page.keyboard.press("Escape")
    return value


def test_the_first_administrator_invites_a_member_who_sees_only_her_project(site):
    site.run(site.api.post("events", [event(ODD_HOST, ODD_EVENT), event("db1", "io_wait", ago=400)]))
    admin, link = site.stranger(), site.node.access.first_start_path()
    admin.goto(link)
    fill_in(admin, "Save and log in", name="root", password=PASSWORD)
    expect(admin.locator(".incident")).to_have_count(2)

    admin.get_by_role("link", name="Access").click()
    admin.get_by_role("button", name="Add a project").click()
    fill_in(admin, "Add", name=ODD_NAME, hosts="<img *")
    expect(admin.locator("#projects")).to_contain_text(ODD_NAME)
    admin.get_by_role("button", name="Add a project").click()
    fill_in(admin, "Add", name=ODD_NAME, hosts="*")
    expect(admin.locator("dialog[open] [role=alert]:not(:empty)")).to_contain_text("already")
    admin.keyboard.press("Escape")
    admin.get_by_role("button", name="Add a user").click()
    admin.get_by_role("checkbox", name=ODD_NAME).check()
    fill_in(admin, "Add", name=ODD_NAME)

    member = site.stranger()
    member.goto(revealed(admin))
    fill_in(member, "Save and log in", password=PASSWORD)
    expect(member.locator(".incident h2")).to_have_text([f"{ODD_HOST} {ODD_EVENT}"])
    assert [member.goto(path).status for path in ("/access", "/hosts/db1", link)] == [403, 404, 410]
    expect(member.get_by_text("This link has been used")).to_be_visible()

    admin.locator("#users tr", has=admin.locator("b", has_text=ODD_NAME)).get_by_role(
        "button", name="Change"
    ).click()
    admin.get_by_role("combobox", name="Role").select_option("operator")
    fill_in(admin, "Save")
    expect(admin.locator("#toasts")).to_contain_text("Saved")
    member.goto("/")
    expect(member.get_by_role("button", name="Acknowledge")).to_have_count(1)


def test_a_token_is_shown_once_and_revoked(site):
    page = site.visit("/access", role="administrator")
    page.get_by_role("button", name="Create a token").click()
    fill_in(page, "Create", name=ODD_EVENT)
    bearer = {"Authorization": f"Bearer {revealed(page)}"}
    assert page.request.post("/api/v1/events", data=[], headers=bearer).ok
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No tokens yet")).to_be_visible()
    assert page.request.post("/api/v1/events", data=[], headers=bearer).status == 401


def test_a_locked_out_user_gets_back_in_and_returns_to_the_page_she_wanted(site, tmp_path):
    site.node.access.users.add("ana", "viewer")
    mistyped = call_knockon("user", "link", "anna", "--state", tmp_path / "state", status=2)
    assert "did you mean 'ana'?" in mistyped.stderr
    page = site.stranger()
    page.goto(
        call_knockon("user", "link", "ana", "--administrator", "--state", tmp_path / "state").stdout.strip()
    )
    fill_in(page, "Save and log in", password="a first password")
    page.get_by_role("link", name="ana administrator").click()
    fill_in(page, "Change it, and log out elsewhere", current="a first password", new=PASSWORD)
    page.wait_for_url("/")
    page.goto("/account")
    fill_in(page, "Log out")
    page.wait_for_url("/login")

    page.goto("/explore?q=a%20b#sql=SELECT+1")
    fill_in(page, "Log in", name="ana", password="a first password")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong")
    fill_in(page, "Log in", password=PASSWORD)
    expect(page.get_by_label("SQL")).to_have_value("SELECT 1")
    assert "/explore?q=a%20b#" in page.url


def test_logging_in_leads_only_to_this_site(site):
    page, address = site.stranger(), site.url.removeprefix("http://")
    for elsewhere in (f"//{address}", f"/\\{address}", f"/\t/{address}", site.url, "javascript:alert(1)"):
        assert 'data-then="/"' in page.request.get("/login", params={"next": elsewhere}).text()
