"""Debian's Firefox, which Playwright cannot drive, through its own WebDriver BiDi socket."""

import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

CONTROL = "\ue009"


class Tab:
    def __init__(self, socket):
        self.socket, self.sent = socket, 0
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.sent += 1
        self.socket.send(json.dumps({"id": self.sent, "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(60))).get("id") != self.sent:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, path, width):
        size = {"width": width, "height": 800}
        self.send("browsingContext.setViewport", context=self.context, viewport=size)
        self.send(
            "browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete"
        )

    def evaluate(self, expression):
        """As if the user had just clicked, so that the page may use the clipboard."""
        found = self.send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self.context},
            awaitPromise=True,
            userActivation=True,
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def paste(self):
        keys = [("keyDown", CONTROL), ("keyDown", "v"), ("keyUp", "v"), ("keyUp", CONTROL)]
        actions = [{"type": kind, "value": key} for kind, key in keys]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        self.send("input.performActions", context=self.context, actions=[keyboard])


@contextmanager
def firefox_tab(program, profile):
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", line) for line in process.stderr)))
            with connect(f"{address[0]}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.kill()
