"""A real Chromium for the tests of the report and the dashboard."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from testbed.support import program

expect.set_options(timeout=60_000)

# Names that break a page which takes them for markup, a template, a URL or left-to-right text.
ODD_HOST = "<img src=x onerror=alert(1)> \"db\" '1' &amp; {{7*7}} 100%?"
ODD_EVENT = "</script><script>alert(2)</script> диск 满 مرحبا 🔥"

# Chromium draws its own toolbar as web pages, unseen, which takes a second of CPU for each context.
# This list replaces Playwright's, so it also names the features that call out.
_UNUSED = (
    "InitialWebUI,PreloadTopChromeWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "WebUIOmniboxFullPopup,RenderDocument,SpareRendererForSitePerProcess,BackForwardCache,PaintHolding,"
    "AutofillServerCommunication,DialMediaRouteProvider,HttpsUpgrades,MediaRouter,OptimizationHints,Translate"
)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-site-isolation-trials", f"--disable-features={_UNUSED}"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=options)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, only_from, **options):
    """A page that fails the test on a script error, a breach of its policy, or a request to elsewhere."""
    faults = []

    def on_console(message):
        # A refused call is logged too, and tests make those on purpose.
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith((only_from, "data:")):
            faults.append(f"fetched {request.url}")

    def on_dialog(dialog):
        if dialog.type != "confirm":
            faults.append(f"a script ran: {dialog.message}")
        dialog.accept()

    with browser.new_context(locale="en-US", **options) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("dialog", on_dialog)
        yield page
    assert not faults


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
