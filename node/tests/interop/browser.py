"""Drives the web reader in headless Chromium, by the keyboard and with scripts turned off."""

import os
from pathlib import Path

from harness import PATIENCE_S, Case
from selenium.webdriver import Chrome, ChromeOptions, ChromeService, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.wait import WebDriverWait

PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
DESKTOP = {"width": 1280, "height": 900, "deviceScaleFactor": 1, "mobile": False}
SCREENSHOTS = os.environ.get("COMPEER_SCREENSHOTS")


def chromium(with_scripts: bool) -> Chrome:
    options = ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    options.accept_insecure_certs = True
    # It can reach nothing but loopback. Its sandbox does not run as root.
    flags = ["--headless", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["--no-proxy-server"] + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    if not with_scripts:
        options.add_experimental_option("prefs", {"profile.managed_default_content_settings.javascript": 2})
    return Chrome(options, ChromeService("/usr/bin/chromedriver"))


class BrowserCase(Case):
    def start_browser(self, with_scripts: bool = False) -> None:
        self.browser = chromium(with_scripts)
        self.addCleanup(self.browser.quit)

    def resize(self, screen: dict[str, int]) -> None:
        self.screen = screen
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def find(self, selector: str) -> WebElement:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector: str) -> list[WebElement]:
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self) -> str:
        return self.find("main").text

    def load(self) -> str:
        """Identifies one loading of a page."""
        return self.browser.execute_cdp_cmd("Page.getFrameTree", {})["frameTree"]["frame"]["loaderId"]

    def press(self, element: WebElement, text: str = "") -> None:
        """Goes on to another page, which must not be wider than the screen."""
        before = self.load()
        element.send_keys(text + Keys.ENTER)
        WebDriverWait(self.browser, PATIENCE_S, 0.05).until(lambda _: self.load() != before and self.find("footer"))
        self.check_width()

    def check_width(self) -> None:
        sizes = self.browser.execute_cdp_cmd("Page.getLayoutMetrics", {})
        page, screen = sizes["cssContentSize"]["width"], sizes["cssLayoutViewport"]["clientWidth"]
        self.assertLessEqual(page, screen, self.browser.current_url)

    def follow(self, text: str) -> None:
        self.press(self.browser.find_element(By.LINK_TEXT, text))

    def labelled(self, tag: str, label: str) -> WebElement:
        return self.browser.find_element(By.XPATH, f"//{tag}[contains(., '{label}')]")

    def push(self, label: str) -> None:
        self.press(self.labelled("button", label))

    def unfold(self, label: str) -> None:
        self.labelled("summary", label).send_keys(Keys.ENTER)

    def log_in(self, name: str, password: str = "sesame") -> None:
        self.follow("Log in")
        self.find("[name=name]").send_keys(name)
        self.press(self.find("[name=password]"), password)

    def screenshot(self, name: str) -> None:
        if SCREENSHOTS:
            self.browser.save_screenshot(Path(SCREENSHOTS) / f"{self.screen['width']}-{name}.png")
