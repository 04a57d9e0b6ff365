"""Each role's actions, in full. A change here is a change to what a compromised function can do."""

import pytest

from templates import ROLES

CONSUME = "sqs:ReceiveMessage sqs:DeleteMessage sqs:ChangeMessageVisibility* sqs:GetQueueAttributes"
WORK = "DeliveriesQueue RetriesQueue"
READ = "secretsmanager:GetSecretValue"
WRITE = " ".join(
    f"secretsmanager:{action}"
    for action in ["CreateSecret", "DescribeSecret", "PutSecretValue", "UpdateSecretVersionStage"]
)
SIGNING = "endpoints/* key-ring*"


def grant(actions, resources):
    return {(action, resource) for action in actions.split() for resource in resources.split()}


ENGINE = (
    grant("dynamodb:GetItem dynamodb:Query dynamodb:PutItem dynamodb:DeleteItem", "${Table}")
    | grant("dynamodb:Query", "${Table}/index/*")
    | grant("sqs:SendMessage*", WORK)
    | grant("logs:CreateLogStream logs:PutLogEvents", "Logs")
)
KEEPER = grant(f"{READ} {WRITE}", SIGNING) | grant("secretsmanager:DeleteSecret", "endpoints/*")
EXPECTED = {
    "Ingest": grant(READ, "admin-key*"),
    "Api": grant(READ, "admin-key*") | KEEPER | grant("sqs:GetQueueAttributes", WORK),
    "Intake": grant(CONSUME, "IntakeQueue") | grant("sqs:SendMessage*", "FaultsQueue"),
    "Dispatch": grant(CONSUME, WORK)
    | grant("sqs:SendMessage*", "DeadLetterQueue FaultsQueue")
    | grant(READ, SIGNING),
    "Sweep": KEEPER | grant("sqs:GetQueueAttributes", WORK) | grant("sqs:SendMessage*", "DeadLetterQueue"),
}


def listed(value):
    return value if isinstance(value, list) else [value]


def short(resource):
    text = resource.get("Ref") or resource["Fn::Sub"]
    return text.split("${AWS::AccountId}:")[-1].removeprefix("table/").removeprefix("secret:${SecretPrefix}/")


def allowed(role):
    """Outside a VPC."""
    properties = ROLES["Resources"][role]["Properties"]
    managed = [
        ROLES["Resources"][arn["Ref"]]["Properties"]
        for arn in properties["ManagedPolicyArns"]
        if "Ref" in arn
    ]
    return {
        (action, short(resource))
        for policy in managed + properties["Policies"]
        for statement in policy["PolicyDocument"]["Statement"]
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    }


@pytest.mark.parametrize("role", EXPECTED)
def test_a_role_allows_exactly_what_its_function_does(role):
    assert allowed(role) == ENGINE | EXPECTED[role]
    assert ROLES["Outputs"][role] == {"Value": {"Fn::GetAtt": f"{role}.Arn"}}


def test_network_interfaces_are_for_lambda_and_not_for_the_code():
    policy = ROLES["Resources"]["JoinsTheVpc"]
    allow, deny = policy["Properties"]["PolicyDocument"]["Statement"]
    assert policy["Condition"] == "NeedsInterfaces"
    assert all(action.startswith("ec2:") for action in allow["Action"])
    assert (deny["Effect"], deny["Action"]) == ("Deny", "ec2:*")
    assert "lambda:SourceFunctionArn" in deny["Condition"]["ArnLike"]
