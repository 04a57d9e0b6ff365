"""Changing what is in the table behind a deployment's back, to stage damage or an earlier release's data."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from .api import Json, unique
from .deployment import Deployment
from .serve import Serve
from .stack import Stack, aws


@dataclass
class Item:
    partition: str
    format: int
    body: Json


# Gives the item as it should be, or None to delete it.
Edit = Callable[[Item], Item | None]


def edit_items(deployment: Deployment, kind: str, edit: Edit) -> list[Item]:
    """Edits the items whose partition starts with `kind`, and gives them as they were."""
    if isinstance(deployment, Stack):
        return _edit_in_dynamodb(deployment, kind, edit)
    assert isinstance(deployment, Serve)
    deployment.stop()
    found = _edit_in_sqlite(deployment, kind, edit)
    deployment.start()
    return found


def _edit_in_sqlite(serve: Serve, kind: str, edit: Edit) -> list[Item]:
    found = []
    with closing(sqlite3.connect(serve.data / "hookspan.db")) as database, database:
        for row, key, version, body in database.execute("SELECT id, key, format, body FROM items").fetchall():
            if not key.startswith(kind.encode()):
                continue
            found.append(Item(key.split(b"\xff")[0].decode(), version, json.loads(body)))
            if item := edit(replace(found[-1], body=json.loads(body))):
                change = "UPDATE items SET format = ?, body = ? WHERE id = ?"
                database.execute(change, (item.format, json.dumps(item.body), row))
            else:
                database.execute("DELETE FROM items WHERE id = ?", (row,))
    return found


def _edit_in_dynamodb(stack: Stack, kind: str, edit: Edit) -> list[Item]:
    found, table = [], stack.outputs["TableName"]
    for stored in [one for one in stack.items() if one["p"]["S"].startswith(kind)]:
        found.append(Item(stored["p"]["S"], int(stored["f"]["N"]), json.loads(stored["b"]["S"])))
        item = edit(replace(found[-1], body=json.loads(stored["b"]["S"])))
        # The stack goes on running, so a needless write could undo one of its own.
        if item == found[-1]:
            continue
        if item:
            changed = {"f": {"N": str(item.format)}, "b": {"S": json.dumps(item.body)}}
            aws("dynamodb").put_item(TableName=table, Item=stored | changed)
        else:
            aws("dynamodb").delete_item(TableName=table, Key={"p": stored["p"], "s": stored["s"]})
    if kind.startswith("endpoints"):
        # Functions keep a project's endpoints until the project itself changes.
        for project in {item.body["route"]["project_id"] for item in found}:
            stack.project(project).patch(name=unique("edited"))
    return found
