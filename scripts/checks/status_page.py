"""The status page in headless Chromium, which must be on PATH with chromedriver.

Screenshots stay in the check's directory.
"""

import contextlib
import os
import re
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from kazoo.client import KazooClient
from selenium.common import WebDriverException
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.command import Command

from checks.kazoo_client import session
from harness.context import Context
from harness.ensembles import Ensemble, Settings
from harness.expect import expect, expect_in
from harness.processes import HOST, wait_for

VIEWER_TOKEN = "a-viewer-token"
MARKUP = "<img src=x onerror=document.title='injected'>"
#: Each name, and how the page must show it.
HOSTILE = {
    **{name: name for name in (MARKUP, "\"'><b>&amp;", "a#b?c=d&e+f %2F", "javascript:alert(1)")},
    "gnp.\u202eexe": "gnp.\\u{202e}exe",
}
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --window-size=1200,1280"""


class Page(Chrome):
    def __init__(self, directory: Path) -> None:
        browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
        assert browser and driver, "this check needs chromium and chromedriver on PATH"
        options = ChromeOptions()
        options.binary_location = browser
        # Chromium has no sandbox for root, and refuses to start unless told so.
        for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, ChromeService(driver))
        self.directory = directory

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)"
        return list(self.execute_script(script, selector))

    def await_text(self, selector: str, pattern: str) -> None:
        wait_for(
            f"{pattern!r} in {selector}",
            lambda: any(re.search(pattern, text, re.DOTALL) for text in self.texts(selector)),
        )

    def click(self, selector: str, text: str = "") -> None:
        def clicked() -> bool:
            # The page may replace an element at any moment.
            with contextlib.suppress(WebDriverException):
                for element in self.find_elements(By.CSS_SELECTOR, selector):
                    if text in ("", element.text):
                        element.click()
                        return True
            return False

        wait_for(f"a click on {selector} {text}", clicked)

    def enter(self, selector: str, text: str) -> None:
        field = self.find_element(By.CSS_SELECTOR, selector)
        field.clear()
        field.send_keys(f"{text}\n")

    def act(self, title: str, field: str | None = None, value: str = "") -> None:
        self.click(f'button[title^="{title}"]')
        if field:
            self.enter(f"dialog [name={field}]", value)
        else:
            self.click("dialog button", "Confirm")

    def change(self, title: str, field: str | None = None, value: str = "") -> None:
        self.act(title, field, value)
        wait_for(f"{title} to succeed", lambda: not self.texts("dialog[open]"))

    def shoot(self, name: str) -> None:
        self.save_screenshot(self.directory / f"{name}.png")


@contextlib.contextmanager
def traffic(hosts: str) -> Iterator[None]:
    stop = threading.Event()

    def work() -> None:
        with session(hosts) as client:
            while not stop.wait(0.01):
                client.retry(client.set, "/app", b"leader=db-2")
                client.retry(client.get_children, "/app")

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()


def plant(client: KazooClient) -> None:
    paths = ["/app", "/app/locks", "/app/queue", "/odd"]
    paths += [f"/app/queue/job-{number:03}" for number in range(120)]
    for created in [client.create_async(path, b"waiting") for path in paths]:
        created.get()


def check_sign_in(page: Page, token: str) -> None:
    page.await_text("#sign-in:not([hidden])", "Token")
    page.enter("#token", "not-the-token")
    page.await_text("#sign-in-error", "does not know that token")
    page.shoot("sign-in")
    page.enter("#token", token)
    page.await_text("#health", "Serving")
    page.refresh()
    page.await_text("#identity", "admin token")


def check_actions(page: Page, ensemble: Ensemble) -> None:
    for node, zone in zip(ensemble.nodes, "abc", strict=True):
        page.change(f"Edit node {node.id}", "zone", zone)
    page.await_text("#resilience", "survives 1 failure, or the loss of zone a, b, or c")
    follower = next(node for node in ensemble.nodes if node is not ensemble.leader())
    page.change(f"Make node {follower.id} the leader")
    page.await_text(".node", f"Node {follower.id}.*leader.*lag 0")
    assert ensemble.leader() is follower
    page.change("Make node 3 a watcher")
    page.await_text("#notes", "even number")
    page.change("Give node 3 a vote")
    page.await_text(".node", "Node 3.*member")
    page.change("Remove node 3")
    wait_for("node 3 to leave the page", lambda: len(page.texts(".node")) == 2)
    page.change("Add a node", "url", f"{HOST}:{ensemble.nodes[2].peer_port}")
    page.await_text(".node", "Node 3.*member")
    page.change("Edit node 3", "zone", "c")
    page.change("Set the leader's zone", "zone", "b")
    page.await_text("#zones .heading", "Zone b.*preferred")
    page.await_text(".node", "Node 2.*leader")
    page.act("Set the quorum sizes", "commit", "1")
    page.await_text("dialog .error", "commit")
    page.shoot("refusal")
    page.click("dialog button", "Cancel")


def check_tree(page: Page) -> None:
    page.click("#subtrees a", "/app/queue")
    page.await_text("#children", "job-000")
    expect(len(page.texts("#children a")), 50, "the length of a page")
    for button, first in [("Next", "job-050"), ("Next", "job-100"), ("Previous", "job-050")]:
        page.click("#pager button", button)
        page.await_text("#children tr:nth-child(2)", first)
    page.enter("#path", "/absent")
    page.await_text("#children", "there is no znode")


def check_hostile_text(page: Page, client: KazooClient) -> None:
    for name in HOSTILE:
        client.create(f"/odd/{name}", f"<script>{MARKUP}</script>{name}".encode() * 500)
    page.change("Edit node 1", "zone", MARKUP)
    page.await_text("#zones h3", re.escape(MARKUP))
    page.enter("#path", "/odd")
    for shown in HOSTILE.values():
        page.click("#children a", shown)
        page.await_text("#znode pre", f"^<script>{re.escape(MARKUP)}</script>{re.escape(shown)}")
        expect(page.texts("#crumbs a"), ["root", "odd", shown], "the path")
        page.shoot("hostile")
        page.back()
    page.click("#measure option", "by data")
    page.await_text("#subtrees", re.escape(f"/odd/{MARKUP}"))
    expect((page.title, page.texts("main :is(img, b, script)")), ("Ringkeeper", []), "markup")
    # Refusals were asked for. Any other message is a script's error or a breach of the policy.
    console = page.execute(Command.GET_LOG, {"type": "browser"})["value"]
    errors = [line for line in console if line["source"] != "network"]
    expect(errors, [], "the console")
    attempt = "try { document.body.innerHTML = '<b>'; } catch (error) { return error.message; }"
    expect_in("TrustedHTML", page.execute_script(attempt), "an attempt to write markup")


def check_viewer_and_failures(page: Page, ensemble: Ensemble) -> None:
    page.click("#sign-out")
    page.await_text("#sign-in:not([hidden])", "Token")
    page.enter("#token", VIEWER_TOKEN)
    ensemble.nodes[2].kill()
    page.await_text(".node", "Node 3.*unreachable")
    expect(page.texts("#zones button, #cluster-actions button"), [], "a viewer's actions")
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    page.shoot("degraded")
    ensemble.nodes[0].kill()
    page.await_text("#health", "No answer")


def run(context: Context) -> None:
    token_file = context.directory.resolve() / "viewer.token"
    token_file.write_text(VIEWER_TOKEN)
    settings = Settings(toml={"admin": {"viewer_token_file": token_file}})
    with context.ensemble(3, settings) as ensemble, Page(context.directory) as page:
        node = ensemble.nodes[0]
        page.get(f"http://{node.admin_address}/")
        check_sign_in(page, node.admin_token)
        with session(node.address) as client:
            plant(client)
            with traffic(node.address):
                check_actions(page, ensemble)
                check_tree(page)
                page.await_text("#throughput .figure", "^[1-9]")
                page.await_text("#latency .figure", r"\d [µm]?s")
                page.await_text("#clients tr:nth-child(2)", r"127\.0\.0\.1:.*0x.*\t[1-9][\d,]*$")
                page.enter("#path", "/app")
                page.await_text("#znode pre", "leader=db-2")
                page.shoot("healthy")
            check_hostile_text(page, client)
        check_viewer_and_failures(page, ensemble)
