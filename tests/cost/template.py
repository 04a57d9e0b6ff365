"""What the meter takes from the SAM template, so that it measures what is deployed."""

from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]


def _read(name: str) -> Any:
    # This loader drops CloudFormation's tags, and gives every scalar as text.
    return yaml.load((ROOT / "infra" / name).read_text(), yaml.BaseLoader)


_STACK = _read("template.yaml")
_TABLE = _STACK["Resources"]["Table"]["Properties"]
_MONITORING = _read("monitoring.yaml")["Resources"].values()

TABLE_SHAPE = {
    name: _TABLE[name]
    for name in ("AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes", "BillingMode")
}
TABLE_KEY = [key["AttributeName"] for key in _TABLE["KeySchema"]]
INDEX_KEYS = {
    index["IndexName"]: [key["AttributeName"] for key in index["KeySchema"]]
    for index in _TABLE["GlobalSecondaryIndexes"]
}
EXPIRY = _TABLE["TimeToLiveSpecification"]["AttributeName"]
DASHBOARDS = sum(resource["Type"] == "AWS::CloudWatch::Dashboard" for resource in _MONITORING)
# An alarm is billed for each metric that it reads.
ALARM_METRICS = sum(
    sum("MetricStat" in metric for metric in resource["Properties"].get("Metrics", [])) or 1
    for resource in _MONITORING
    if resource["Type"] == "AWS::CloudWatch::Alarm"
)


def _function(name: str) -> Any:
    return _STACK["Globals"]["Function"] | _STACK["Resources"][f"{name.title()}Function"]["Properties"]


def megabytes(function: str) -> int:
    return int(_function(function)["MemorySize"])


def timeout(function: str) -> int:
    return int(_function(function)["Timeout"])


def batch_size(function: str, queue: str) -> int:
    return int(_function(function)["Events"][queue.title()]["Properties"]["BatchSize"])
