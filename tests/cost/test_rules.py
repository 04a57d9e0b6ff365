"""The meter's billing rules, on cases worked out from AWS's guides."""

from typing import Any

import pytest

from prices import MONTH
from queues import Message, requests
from table import Table, size

FAILED = {"__type": "com.amazonaws.dynamodb.v20120810#ConditionalCheckFailedException"}


def item(byte_count: int, sort: str = "a", **attributes: str) -> Any:
    made = {name: {"S": text} for name, text in {"p": "a", "s": sort, "b": "", **attributes}.items()}
    return made | {"b": {"S": "x" * (byte_count - size(made))}}


def put(table: Table, new: Any, reply: Any = None) -> float:
    return table.count("PutItem", {"Item": new}, reply or {}).usage["write units"]


def test_a_size_is_the_bytes_of_names_and_values() -> None:
    assert size({"ab": {"S": "é"}, "c": {"B": "AAAA"}, "d": {"N": "1234500"}}) == (2 + 2) + (1 + 3) + (1 + 4)


def test_a_write_is_billed_on_the_larger_of_the_old_item_and_the_new() -> None:
    table = Table()
    assert [put(table, item(byte_count)) for byte_count in (1024, 1025, 100, 100)] == [1, 2, 2, 1]


def test_a_failed_condition_is_billed_and_changes_nothing() -> None:
    table = Table()
    assert put(table, item(3000, dp="a", ds="a"), FAILED) == 3
    assert put(table, item(100)) == 1


def test_an_index_entry_costs_one_write_to_add_or_drop_and_two_to_move() -> None:
    table = Table()
    listings = [{"dp": "a", "ds": "1"}, {"dp": "a", "ds": "1"}, {"dp": "a", "ds": "2"}, {}]
    assert [put(table, item(100, "a", **listing)) for listing in listings] == [2, 1, 3, 2]


def test_a_transaction_doubles_its_items_but_not_their_index_entries() -> None:
    parts = [{"Put": {"Item": item(100, pp="a", ps="a")}}, {"Delete": {"Key": item(100, "b")}}]
    assert Table().count("TransactWriteItems", {"TransactItems": parts}, {}).usage == {"write units": 5}


def test_a_query_is_billed_on_the_sum_of_its_whole_items() -> None:
    table, keys = Table(), [item(10, sort) for sort in "abc"]
    for sort in "abc":
        put(table, item(1500, sort, dp="a", ds=sort))
    query = {"ConsistentRead": True, "ExpressionAttributeValues": {":p": {"S": "a"}}}
    assert table.count("Query", query, {"Items": keys}).usage == {"read units": 2}
    assert table.count("Query", query, {"Items": []}).usage == {"read units": 1}
    assert table.count("Query", {"IndexName": "due"}, {"Items": []}).usage == {"read units": 0.5}


def test_an_item_is_stored_with_its_overhead_until_it_expires() -> None:
    table = Table()
    put(table, item(397) | {"x": {"N": "6000000"}})
    assert table.storage(6_000_000 - 2 * MONTH)["stored byte-months"] == 2 * (400 + 100)


@pytest.mark.parametrize(
    ("sizes", "count"), [([65_536], 1), ([65_537], 2), ([10] * 11, 2), ([60_000] * 10, 10)]
)
def test_a_queue_request_is_ten_messages_or_64_kb(sizes: list[int], count: int) -> None:
    messages = [Message("x" * byte_count, 0, fair=True) for byte_count in sizes]
    assert requests(messages, with_bodies=True) == {"fair queue requests": count}
