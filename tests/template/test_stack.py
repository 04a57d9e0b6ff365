"""What AWS insists on and emulators forgive."""

import json
import re

import pytest

from templates import FUNCTIONS, MAIN, QUEUES, ROOT, load, of_type

MAPPINGS = {
    event["Properties"]["Queue"]["Fn::GetAtt"].removesuffix(".Arn"): (function, event["Properties"])
    for function in FUNCTIONS.values()
    for event in function.get("Events", {}).values()
    if event["Type"] == "SQS"
}
CONSUMED = ["IntakeQueue", "DeliveriesQueue", "RetriesQueue"]
TABLE = MAIN["Resources"]["Table"]["Properties"]
ENVIRONMENT = MAIN["Globals"]["Function"]["Environment"]["Variables"]


def source(path):
    return (ROOT / path).read_text()


@pytest.mark.parametrize("queue", CONSUMED)
def test_a_mapping_takes_partial_batch_responses_and_is_capped(queue):
    _, mapping = MAPPINGS[queue]
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    cap = {"Fn::FindInMap": ["Caps", {"Ref": "Concurrency"}, queue.removesuffix("Queue")]}
    assert mapping["ScalingConfig"] == {"MaximumConcurrency": cap}


@pytest.mark.parametrize("concurrency", MAIN["Parameters"]["Concurrency"]["AllowedValues"])
def test_the_queues_leave_a_fifth_of_the_concurrency_for_publishing(concurrency):
    caps = MAIN["Mappings"]["Caps"][concurrency].values()
    assert all(2 <= cap <= 1000 for cap in caps)
    assert sum(caps) <= 0.8 * int(concurrency)


@pytest.mark.parametrize("queue", CONSUMED)
def test_a_message_stays_hidden_for_six_timeouts(queue):
    function, mapping = MAPPINGS[queue]
    window = mapping.get("MaximumBatchingWindowInSeconds", 0)
    assert QUEUES[queue]["VisibilityTimeout"] >= 6 * function["Timeout"] + window


@pytest.mark.parametrize("queue", CONSUMED)
def test_only_many_receives_make_a_fault(queue):
    redrive = QUEUES[queue]["RedrivePolicy"]
    assert redrive["deadLetterTargetArn"] == {"Fn::GetAtt": "FaultsQueue.Arn"}
    assert 100 <= redrive["maxReceiveCount"] <= 1000


def test_first_attempts_wait_for_no_window_and_retries_share_invocations():
    batching = {
        name: (own["BatchSize"], own.get("MaximumBatchingWindowInSeconds"))
        for name, (_, own) in MAPPINGS.items()
    }
    assert batching == {"IntakeQueue": (10, None), "DeliveriesQueue": (10, None), "RetriesQueue": (100, 1)}


def test_dispatch_may_queue_its_own_work_and_outlasts_the_longest_attempt():
    assert FUNCTIONS["Dispatch"]["RecursiveLoop"] == "Allow"
    read, turn, attempt, write, closing = 3, 10, 30, 3, 5
    assert FUNCTIONS["Dispatch"]["Timeout"] > read + turn + attempt + write + closing


def test_a_sweep_ends_before_the_next_starts():
    assert FUNCTIONS["Sweep"]["Events"]["Minute"]["Properties"]["Schedule"] == "rate(1 minute)"
    assert FUNCTIONS["Sweep"]["Timeout"] < 60


def test_a_large_stack_sweeps_each_share_once():
    _, large, small = FUNCTIONS["Sweep"]["Events"]["Minute"]["Properties"]["Input"]["Fn::If"]
    targets = MAIN["Resources"]["MoreSweeps"]["Properties"]["Targets"]
    shares = [json.loads(text) for text in [large, *(target["Input"] for target in targets)]]
    assert shares == [{"share": share, "of": len(shares)} for share in range(len(shares))]
    assert json.loads(small) == {}
    assert len(targets) <= 5, "the most that EventBridge takes"


def test_queues_are_encrypted_and_keep_messages_for_14_days():
    kept = {(queue["MessageRetentionPeriod"], queue["SqsManagedSseEnabled"]) for queue in QUEUES.values()}
    assert (len(QUEUES), kept) == (5, {(14 * 86_400, True)})


@pytest.mark.parametrize("name", ["Table", "AdminKey", "IntakeQueue", "FaultsQueue"])
def test_data_outlives_the_stack(name):
    assert MAIN["Resources"][name]["DeletionPolicy"].startswith("Retain")
    assert MAIN["Resources"][name]["UpdateReplacePolicy"] == "Retain"


def test_the_table_is_protected():
    assert TABLE["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}
    assert TABLE["SSESpecification"] == {"SSEEnabled": True}
    assert TABLE["DeletionProtectionEnabled"] is True


def test_the_table_has_the_adapters_keys_indexes_and_ttl():
    adapter = source("shared/aws/src/table/item.rs")
    names = dict(re.findall(r'const (\w+): &str = "(\w+)"', adapter))
    assert TABLE["TimeToLiveSpecification"] == {"AttributeName": names["EXPIRES"], "Enabled": True}
    assert [key["AttributeName"] for key in TABLE["KeySchema"]] == [names["PARTITION"], names["SORT"]]
    indexes = TABLE["GlobalSecondaryIndexes"]
    declared = [
        (index["IndexName"], *(key["AttributeName"] for key in index["KeySchema"])) for index in indexes
    ]
    assert declared == re.findall(r'Index::\w+ => \("(\w+)", "(\w+)", "(\w+)"\)', adapter)
    assert [index["Projection"]["ProjectionType"] for index in indexes] == ["KEYS_ONLY"] * 3


def test_a_new_account_can_deploy_it_twice():
    names = {
        "FunctionName",
        "QueueName",
        "TableName",
        "RoleName",
        "ManagedPolicyName",
        "LogGroupName",
        "AlarmName",
    }
    forbidden = names | {"ReservedConcurrentExecutions", "ProvisionedConcurrencyConfig"}
    resources = [
        own
        for name in ["template", "roles", "monitoring"]
        for own in load(f"{name}.yaml")["Resources"].values()
        # Its FunctionName refers to a function, and names none.
        if own["Type"] != "AWS::Lambda::Permission"
    ]
    for properties in [*(resource["Properties"] for resource in resources), *FUNCTIONS.values()]:
        assert not forbidden & properties.keys()


def test_logs_expire_and_hold_no_line_for_each_invocation():
    assert "RetentionInDays" in MAIN["Resources"]["Logs"]["Properties"]
    for function in FUNCTIONS.values():
        logging = function["LoggingConfig"]
        assert (logging["LogGroup"], logging["LogFormat"], logging["SystemLogLevel"]) == (
            {"Ref": "Logs"},
            "JSON",
            "WARN",
        )


def test_every_setting_is_a_parameter_with_the_same_default():
    settings = dict(
        re.findall(r'^    ([A-Z_]+) = "(.*?)", "', source("shared/core/src/settings.rs"), re.MULTILINE)
    )
    del settings["API_KEY"]
    passed = {
        name: str(MAIN["Parameters"][ENVIRONMENT[f"HOOKSPAN_{name}"]["Ref"]]["Default"]) for name in settings
    }
    assert passed == settings
    assert len(passed) >= 10


def test_parameters_are_grouped_described_and_documented():
    groups = MAIN["Metadata"]["AWS::CloudFormation::Interface"]["ParameterGroups"]
    assert sorted(name for group in groups for name in group["Parameters"]) == sorted(MAIN["Parameters"])
    for name, parameter in MAIN["Parameters"].items():
        assert parameter["Description"]
        assert f"`{name}`" in source("docs/deploying.md")


@pytest.mark.parametrize(
    ("name", "taken", "refused"),
    [
        ("DeliveryTimeout", ["500ms", "1s", "30s"], ["0s", "31s", "1m", "15"]),
        ("RepairAfter", ["10s", "360s", "6m"], ["361s", "7m"]),
        ("RetrySchedule", ["1s", "5s, 1m,24h", "30d"], ["", "5", "5s;1m", "31d", ",".join(["1s"] * 51)]),
        ("Retention", ["36h", "365d"], ["30", "0d", "9999d"]),
        ("AllowNetworks", ["", "10.0.0.0/8, fd00::/8", "127.0.0.1"], ["localhost", "10.0.0.0/"]),
        ("PublicUrl", ["", "https://hooks.example.com/"], ["hooks.example.com", "https://example.com/hooks"]),
    ],
)
def test_a_value_that_would_stop_the_functions_stops_the_deploy(name, taken, refused):
    pattern = MAIN["Parameters"][name]["AllowedPattern"]
    assert [value for value in taken + refused if re.fullmatch(pattern, value)] == taken


@pytest.mark.parametrize("architecture", MAIN["Parameters"]["Architecture"]["AllowedValues"])
def test_no_function_changes_unless_it_was_built_for_the_architecture(architecture):
    stacks = of_type(MAIN, "AWS::CloudFormation::Stack")
    check = load(stacks["BuiltFor"]["TemplateURL"]["Fn::Sub"].replace("${Architecture}", architecture))
    assert check["Parameters"]["Architecture"]["AllowedValues"] == [architecture]
    assert stacks["BuiltFor"]["Parameters"] == {"Architecture": {"Ref": "Architecture"}}
    assert MAIN["Resources"]["Roles"]["DependsOn"] == "BuiltFor"
    for name, function in FUNCTIONS.items():
        assert function["Architectures"] == [{"Ref": "Architecture"}]
        assert function["Role"] == {"Fn::GetAtt": f"Roles.Outputs.{name}"}
