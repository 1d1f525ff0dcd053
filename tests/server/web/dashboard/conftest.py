"""A real super node in a thread, and a real browser that is logged in to it."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

import pytest

from knockon.server.web.guard import SESSION_COOKIE
from testbed.browser import chromium, watched_page
from testbed.server import serving, webhook


class Site:
    def __init__(self, api, received, loop, browser, pages):
        self.api, self.node, self.url, self.received = api, api.node, api.url, received
        self._loop, self._browser, self._pages = loop, browser, pages

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def stranger(self, **options):
        return self._pages.enter_context(watched_page(self._browser, self.url, base_url=self.url, **options))

    def visit(self, path, role="operator", projects=None, **options):
        """The page at `path`, as a new user sees it."""
        name = f"{role}{len(self.node.access.users.all())}"
        self.node.access.users.add(name, role, projects)
        page = self.stranger(**options)
        page.context.add_cookies(
            [{"name": SESSION_COOKIE, "value": self.node.access.sessions.open(name), "url": self.url}]
        )
        assert page.goto(path).ok
        return page


@contextmanager
def server_thread(folder):
    started = Future()

    async def serve():
        async with (
            webhook() as (hook, received),
            serving(folder, notify={"receivers": [hook], "group_wait": 0}) as api,
        ):
            stop = asyncio.Event()
            started.set_result((api, received, asyncio.get_running_loop(), stop))
            await stop.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    api, received, loop, stop = started.result(timeout=120)
    try:
        yield api, received, loop
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def site(browser, tmp_path):
    with server_thread(tmp_path) as server, ExitStack() as pages:
        yield Site(*server, browser, pages)
