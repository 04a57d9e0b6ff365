"""The portal over plain HTTP, which reaches a stack too."""

import copy
import html
import re
from urllib.parse import urlsplit

import httpx

from .api import Project
from .deployment import Deployment


class Visitor:
    """Keeps its cookie by hand: an emulator serves a stack under a path, and a Secure cookie over HTTP."""

    def __init__(self, deployment: Deployment) -> None:
        self._url = deployment.url
        self.cookie = ""

    def send(self, method: str, path: str, **options) -> httpx.Response:
        headers = ({"cookie": self.cookie} if self.cookie else {}) | options.pop("headers", {})
        reply = httpx.request(
            method, self._url + path, headers=headers, timeout=120, trust_env=False, **options
        )
        if "set-cookie" in reply.headers:
            self.cookie = reply.headers["set-cookie"].split(";")[0]
        return reply

    def follow(self, reply: httpx.Response) -> httpx.Response:
        while reply.is_redirect:
            reply = self.send("GET", reply.headers["location"])
        return reply

    def get(self, path: str) -> httpx.Response:
        return self.follow(self.send("GET", path))

    def token(self) -> str:
        return re.findall(r'name="csrf" value="([^"]+)"', self.get("/portal").text)[0]

    def post(self, path: str, /, **fields: str | list[str]) -> httpx.Response:
        return self.follow(self.send("POST", path, data={"csrf": self.token(), **fields}))

    def sign_in(self, key: str) -> httpx.Response:
        return self.follow(self.send("POST", "/portal/sign-in", data={"key": key}))

    def sign_out(self) -> httpx.Response:
        return self.post("/portal/sign-out")

    def copy(self) -> "Visitor":
        """Whoever has taken this visitor's cookie as it is now."""
        return copy.copy(self)

    def is_signed_in(self) -> bool:
        page = self.get("/portal")
        assert page.status_code == 200
        return not page.url.path.endswith("/portal/sign-in")


def link_to(project: Project, **fields: int) -> str:
    """A new portal link's path and query."""
    link = urlsplit(project.post("/portal-links", **fields)["url"])
    return f"{link.path}?{link.query}"


def home_of(project: Project) -> str:
    return f"/portal/projects/{project.id}"


def customer_of(deployment: Deployment, project: Project) -> Visitor:
    visitor = Visitor(deployment)
    assert visitor.get(link_to(project)).url.path.endswith(home_of(project))
    return visitor


def text_of(markup: str) -> str:
    return html.unescape(re.sub("<[^>]*>", "", markup))
