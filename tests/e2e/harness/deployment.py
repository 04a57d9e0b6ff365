"""What `serve` and a deployed stack have in common."""

import json
from abc import ABC, abstractmethod

from . import leaks
from .api import Api, Json, Project, unique

EXAMPLE = {"payment": "pay_example", "amount": "12.50"}
UNAVAILABLE = "refunds are not watched on this chain"
CATALOGUE: dict[str, dict[str, Json]] = {
    "payment.detected": {},
    "payment.settled": {"example": EXAMPLE},
    "payment.finalized": {},
    "invoice.paid": {},
    "refund.issued": {"unavailable": UNAVAILABLE},
}


class Deployment(ABC):
    """Its settings are named as in the environment, less the prefix: `retry_schedule`."""

    url: str
    publish_url: str
    admin_key: str

    @abstractmethod
    def logs(self) -> str: ...

    @abstractmethod
    def stored(self) -> bytes:
        """Every value in the table, to search for what must not be kept."""

    @property
    def api(self) -> Api:
        return Api(self.url, self.admin_key)

    @property
    def publisher(self) -> Api:
        return Api(self.publish_url, self.admin_key)

    @property
    def env(self) -> dict[str, str]:
        """Points the client commands here."""
        return {"HOOKSPAN_URL": self.url, "HOOKSPAN_API_KEY": self.admin_key}

    def fill_catalogue(self) -> None:
        for name, fields in CATALOGUE.items():
            self.api.put(f"/v1/event-types/{name}", **fields)

    def project(self, project_id: str) -> Project:
        return Project(self.api, self.publisher, project_id)

    def add_project(self, **fields: Json) -> Project:
        created = self.api.post("/v1/projects", expect=201, **{"id": unique("shop"), **fields})
        return self.project(created["id"])

    def add_key(self, scope: str, **fields: Json) -> Json:
        return self.api.post("/v1/keys", expect=201, scope=scope, **fields)

    def publish_batch(self, entries: list[Json]) -> list[Json]:
        """The events, all of which must be accepted."""
        events = []
        for start in range(0, len(entries), 100):
            reply = self.publisher.post("/v1/events/batch", expect=200, events=entries[start : start + 100])
            assert [result for result in reply["results"] if result["status"] != 202] == []
            events += [result["event"] for result in reply["results"]]
        assert len(events) == len(entries)
        return events

    def log_lines(self) -> list[Json]:
        """Those that are JSON, with their fields at the top level."""
        lines = [json.loads(line) for line in self.logs().splitlines() if line.startswith("{")]
        return [line | line.get("fields", {}) for line in lines]

    def check_logs(self) -> None:
        logs = self.logs()
        assert leaks.find(logs) == [], "the logs give something away"
        assert [line for line in logs.splitlines() if "panicked at" in line] == []
