"""The real functions, with a counting proxy in place of AWS and HTTPS receivers in place of customers.

One function runs at a time. Each call that it makes is held until the function can do no more. Then the clock
moves to the end of the call that would end first on AWS, and that call is answered. So an invocation takes
its modelled time, and its rounds of calls are exact, on any machine.
"""

import json
import secrets
import ssl
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, Self

import trustme

import prices
import template
from clock import Clock
from emulator import Emulator
from function import Function, compact
from queues import Queues
from server import Request, Server
from table import Table
from usage import Call, Invocation, Usage, total

FUNCTIONS = ("ingest", "dispatch", "intake", "sweep", "api")


@dataclass
class Held:
    request: Request
    call: Call
    status: int
    reply: bytes
    ends: float


class Rig(ExitStack):
    def __init__(self, emulator: Emulator, programs: Mapping[str, Path]) -> None:
        super().__init__()
        self.emulator, self.programs = emulator, programs
        self.name, self.admin_key = f"meter-{secrets.token_hex(4)}", secrets.token_hex(24)
        self.table = Table()
        self.invocations: list[Invocation] = []
        self.functions: dict[str, Function] = {}
        # The status that a receiver gives next.
        self.receiver_status: Callable[[], int] = lambda: 200
        self.delivered: list[str] = []
        self._authority = trustme.CA()
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        # What most receivers choose. Otherwise the machine's OpenSSL settings decide a handshake's cost.
        self.tls.set_ecdh_curve("X25519")
        self._authority.issue_cert("127.0.0.1").configure_cert(self.tls)

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.clock = Clock(self.folder)
        self.queues = Queues(self.clock)
        self.server = Server()
        self.callback(self.server.close)
        self.callback(self.restart, *FUNCTIONS)
        self.aws_port = self.server.listen()
        self.emulator.call("DynamoDB_20120810.CreateTable", {"TableName": self.name, **template.TABLE_SHAPE})
        self.callback(self.emulator.call, "DynamoDB_20120810.DeleteTable", {"TableName": self.name})
        secret = {"Name": f"{self.name}/admin-key", "SecretString": self.admin_key}
        self.emulator.call("secretsmanager.CreateSecret", secret)
        return self

    def environment(self) -> dict[str, str]:
        aws = f"http://127.0.0.1:{self.aws_port}"
        queues = ("intake", "deliveries", "retries", "dead_letter", "faults")
        return {
            "AWS_ENDPOINT_URL": aws,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "HOOKSPAN_STACK": "hookspan",
            "HOOKSPAN_TABLE": self.name,
            "HOOKSPAN_SECRET_PREFIX": self.name,
            "HOOKSPAN_SECRET_STORAGE": "secrets-manager",
            "HOOKSPAN_ALLOW_NETWORKS": "127.0.0.1/32",
            "HOOKSPAN_EXTRA_ROOTS": self._authority.cert_pem.bytes().decode(),
            **{f"HOOKSPAN_{queue.upper()}_QUEUE": f"{aws}/{queue}" for queue in queues},
        }

    def add_receiver(self) -> str:
        """On a port of its own, so that no two endpoints share a connection. The path has a usual length."""
        return f"https://127.0.0.1:{self.server.listen(self.tls)}/hooks.example.com/webhooks/payments"

    def restart(self, *names: str) -> None:
        """The next invocation of each is a cold one."""
        for name in names:
            if function := self.functions.pop(name, None):
                function.stop()

    def invoke(self, name: str, event: Any) -> Invocation:
        if name not in self.functions:
            environment = self.environment() | self.clock.environment
            self.functions[name] = Function(self.programs[name], environment, self.server, self.folder)
        function = self.functions[name]
        began, cpu_before, logged = self.clock.now, function.cpu(), function.log.stat().st_size
        function.invoke(compact(event).encode(), began + template.timeout(name))
        calls = self._run(function)
        assert function.reply
        waited, cpu, megabytes = self.clock.now - began, function.cpu() - cpu_before, template.megabytes(name)
        seconds = ceil((waited + cpu * max(1, prices.MEGABYTES_A_CORE / megabytes)) * 1000) / 1000
        own: Usage = {
            "invocations": 1,
            "GB-seconds": seconds * megabytes / 1024,
            "log bytes": function.log.stat().st_size - logged,
        }
        usage = total([own, *(call.usage for call in calls)])
        self.invocations.append(Invocation(name, json.loads(function.reply.body), calls, waited, cpu, usage))
        return self.invocations[-1]

    def _run(self, function: Function) -> list[Call]:
        calls: list[Call] = []
        held: list[Held] = []
        answered_round = 0
        while True:
            for request in self.until_blocked(function):
                held.append(self.count(request))
                held[-1].call.round = answered_round + 1
                calls.append(held[-1].call)
            if function.reply and function.is_ready():
                return calls
            if not held:
                # It waits on a timer, whose sleep is a real one.
                began = time.monotonic()
                time.sleep(0.002)
                self.clock.move_to(self.clock.now + time.monotonic() - began)
                continue
            self.clock.move_to(min(each.ends for each in held))
            for each in [each for each in held if each.ends <= self.clock.now]:
                held.remove(each)
                answered_round = max(answered_round, each.call.round)
                each.request.answer(each.status, each.reply)

    def until_blocked(self, function: Function) -> list[Request]:
        """Serves the Runtime API until the function sleeps with nothing unread. Gives its other requests."""
        requests, quiet = [], 0
        while quiet < 2:
            asleep = function.is_asleep()
            arrived = self.server.poll(0 if asleep else 0.001)
            quiet = quiet + 1 if asleep and arrived is None else 0
            for request in arrived or []:
                if request.connection.port == function.port:
                    function.take(request)
                else:
                    requests.append(request)
        return requests

    def count(self, request: Request) -> Held:
        """Carries out a request to AWS or to a receiver."""
        service, _, operation = request.headers.get("x-amz-target", "").partition(".")
        if request.connection.port != self.aws_port:
            status, reply = self.receiver_status(), b"Internal Server Error"
            if status == 200:
                reply = b""
                self.delivered.append(request.headers.get("webhook-id", ""))
            call = Call("Deliver", "", {"egress bytes": request.connection.new_wire_bytes()}, "receiver")
        elif service == "AmazonSQS":
            answer, call = self.queues.answer(operation, json.loads(request.body))
            status, reply = 200, compact(answer).encode()
        elif service == "secretsmanager":
            status, reply = self.emulator.exchange(request.headers, request.body)
            call = Call(operation, "", {"secret calls": 1}, "secret")
        else:
            status, reply = self.emulator.exchange(request.headers, request.body)
            call = self.table.count(operation, json.loads(request.body), json.loads(reply))
        call.sent_bytes = len(request.body)
        # Whole milliseconds, so that like calls which start together end together.
        transfer = round((len(request.body) + len(reply)) / prices.BYTES_A_SECOND, 3)
        return Held(request, call, status, reply, self.clock.now + prices.LATENCY[call.speed] + transfer)
