"""No emulator evaluates alarms, so these check that they are whole and watch metrics that exist."""

import json
import re

import pytest

from templates import MAIN, MONITORING, ROOT, of_type

ALARMS = of_type(MONITORING, "AWS::CloudWatch::Alarm")
SOURCES = ["shared/aws/src/lambda/embedded_metrics.rs", "functions/sweep/src/main.rs"]
# A counter's name is its variant's, in snake case.
COUNTERS = re.findall(
    r"^    (\w+),$", (ROOT / "shared/core/src/process/metrics.rs").read_text(), re.MULTILINE
)
EMITTED = {name for path in SOURCES for name in re.findall(r'"([a-z_]+)"', (ROOT / path).read_text())}
EMITTED |= {re.sub(r"\B([A-Z])", r"_\1", counter).lower() for counter in COUNTERS}


def metrics(alarm):
    stats = [query["MetricStat"]["Metric"] for query in alarm.get("Metrics", []) if "MetricStat" in query]
    return [(metric["Namespace"], metric["MetricName"]) for metric in stats or [alarm]]


@pytest.mark.parametrize("name", ALARMS)
def test_an_alarm_tells_the_topic_and_has_a_runbook_entry(name):
    assert ALARMS[name]["AlarmActions"] == {"Fn::If": ["Notifies", [{"Ref": "AlarmTopicArn"}], []]}
    assert ALARMS[name]["AlarmDescription"].endswith(f"docs/operating.md#{name.lower()}")
    assert f"\n### {name}\n" in (ROOT / "docs/operating.md").read_text()


@pytest.mark.parametrize("name", [name for name, alarm in ALARMS.items() if "Metrics" in alarm])
def test_an_expression_uses_the_metrics_beside_it(name):
    result, *queries = ALARMS[name]["Metrics"]
    used = set(re.findall(r"\b[a-z]\w*", result["Expression"]))
    assert used == {query["Id"] for query in queries} or result["Expression"] == "SUM(METRICS())"
    assert len(queries) <= 10
    assert len({query["MetricStat"]["Period"] for query in queries}) == 1
    assert ALARMS[name]["DatapointsToAlarm"] < ALARMS[name]["EvaluationPeriods"]


def test_alarms_and_the_dashboard_watch_metrics_that_are_emitted():
    body = json.loads(MONITORING["Resources"]["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"])
    drawn = [tuple(metric[:2]) for widget in body["widgets"] for metric in widget["properties"]["metrics"]]
    watched = [metric for alarm in ALARMS.values() for metric in metrics(alarm)]
    own = {name for namespace, name in drawn + watched if namespace == "Hookspan"}
    assert "sweeps" in own
    assert own <= EMITTED


def test_one_customers_outage_pages_nobody():
    outcomes = {
        ("Hookspan", name)
        for name in ["attempts_failed", "deliveries_held", "dead_letters", "circuits_opened"]
    }
    assert [name for name, alarm in ALARMS.items() if outcomes & set(metrics(alarm))] == ["FailureRate"]
    assert ALARMS["FailureRate"]["Metrics"][0]["Expression"].startswith("IF(projects >= 3,")
    assert "DeadLetterQueue" not in MAIN["Resources"]["Monitoring"]["Properties"]["Parameters"]


def test_one_stalled_delivery_is_an_alarm():
    alarm = ALARMS["DeliveriesStalled"]
    assert metrics(alarm) == [("Hookspan", "deliveries_stalled")]
    assert (alarm["Threshold"], alarm["DatapointsToAlarm"]) == (0, 1)


def test_a_sweep_that_never_runs_is_an_alarm():
    assert ALARMS["SweepStalled"]["TreatMissingData"] == "breaching"
