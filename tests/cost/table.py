"""DynamoDB's billing rules. They need the size of each item as it was, so this keeps what was written."""

import base64
from collections.abc import Mapping
from math import ceil
from typing import Any

import template
from prices import MONTH
from usage import Call, Usage

Item = Mapping[str, Mapping[str, str]]

WRITE_UNIT = 1024
READ_UNIT = 4096
# What DynamoDB adds to each item and index entry, for storage alone.
STORAGE_OVERHEAD = 100


def size(item: Item) -> int:
    return sum(len(name.encode()) + _value_size(value) for name, value in item.items())


def _value_size(value: Mapping[str, str]) -> int:
    match value:
        case {"S": text}:
            return len(text.encode())
        case {"B": encoded}:
            return len(base64.b64decode(encoded))
        case {"N": digits}:
            return ceil(len(digits.strip("0")) / 2) + 1
    raise NotImplementedError(f"the size of a value of type {list(value)}")


def _units(byte_count: int, unit: int) -> int:
    return max(1, ceil(byte_count / unit))


def _key(item: Item) -> tuple[str, ...]:
    return tuple(item[name]["S"] for name in template.TABLE_KEY)


def _entry(item: Item, index: str) -> Item:
    """Empty if the item is not in the index. Every index holds keys only."""
    names = template.INDEX_KEYS[index] + template.TABLE_KEY
    return {name: item[name] for name in names} if all(name in item for name in names) else {}


def _kind(item: Item) -> str:
    partition, sort = _key(item)
    kind = partition.partition("#")[0]
    # An event's sort key is its id, and a delivery's is longer.
    return kind if kind != "log" else "event" if len(sort) <= 26 else "delivery"


class Table:
    def __init__(self) -> None:
        self.items: dict[tuple[str, ...], Item] = {}

    def count(self, operation: str, request: Any, reply: Any) -> Call:
        refusal = reply.get("__type", "")
        if refusal and not refusal.endswith(
            ("ConditionalCheckFailedException", "TransactionCanceledException")
        ):
            raise RuntimeError(f"the emulator refused {operation}: {reply}")
        match operation:
            case "GetItem":
                return self._read(operation, _kind(request["Key"]), request, [self._stored(request["Key"])])
            case "Query" if index := request.get("IndexName"):
                return self._read(operation, index, request, [_entry(item, index) for item in reply["Items"]])
            case "Query":
                # Whole items are billed, whatever the projection leaves out.
                kind = request["ExpressionAttributeValues"][":p"]["S"].partition("#")[0]
                return self._read(operation, kind, request, [self._stored(item) for item in reply["Items"]])
            case "PutItem" | "DeleteItem":
                kind = _kind(request.get("Item") or request["Key"])
                return Call(operation, kind, {"write units": self._write(request, 1, not refusal)}, "write")
            case "TransactWriteItems":
                parts = [part.get("Put") or part["Delete"] for part in request["TransactItems"]]
                units = sum(self._write(part, 2, not refusal) for part in parts)
                return Call(operation, "", {"write units": units}, "transaction")
        raise NotImplementedError(f"the price of {operation}")

    def _stored(self, key: Item) -> Item:
        return self.items.get(_key(key), {})

    def _read(self, operation: str, subject: str, request: Any, items: list[Item]) -> Call:
        units = _units(sum(map(size, items)), READ_UNIT) * (1 if request.get("ConsistentRead") else 0.5)
        return Call(operation, subject, {"read units": units}, "read")

    def _write(self, request: Any, factor: int, applied: bool) -> int:
        """A write is billed on the larger of the old item and the new, even if its condition fails."""
        new, key = request.get("Item", {}), _key(request.get("Item") or request["Key"])
        old = self.items.get(key, {})
        units = factor * _units(max(size(old), size(new)), WRITE_UNIT)
        if not applied:
            return units
        self.items[key] = new
        for index in template.INDEX_KEYS:
            entries = _entry(old, index), _entry(new, index)
            if entries[0] != entries[1]:
                units += sum(_units(size(entry), WRITE_UNIT) for entry in entries if entry)
        return units

    def storage(self, now: float) -> Usage:
        """For keeping each item until it expires, or for a month if it never does."""
        stored = backed_up = 0.0
        for item in filter(None, self.items.values()):
            months = (int(item[template.EXPIRY]["N"]) - now) / MONTH if template.EXPIRY in item else 1
            entries = filter(None, (_entry(item, index) for index in template.INDEX_KEYS))
            backed_up += months * (size(item) + STORAGE_OVERHEAD)
            stored += months * sum(size(part) + STORAGE_OVERHEAD for part in (item, *entries))
        return {"stored byte-months": stored, "backed-up byte-months": backed_up}
