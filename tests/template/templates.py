"""The templates in infra/, with their short-form functions written out in full."""

from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


class Loader(yaml.SafeLoader):
    pass


def long_form(loader, name, node):
    build = {"scalar": loader.construct_scalar, "sequence": loader.construct_sequence}[node.id]
    return {name if name == "Ref" else f"Fn::{name}": build(node)}


Loader.add_multi_constructor("!", long_form)


def load(name):
    return yaml.load((ROOT / "infra" / name).read_text(), Loader)


def of_type(template, kind):
    return {
        name: found["Properties"] for name, found in template["Resources"].items() if found["Type"] == kind
    }


MAIN, ROLES, MONITORING = load("template.yaml"), load("roles.yaml"), load("monitoring.yaml")
QUEUES = of_type(MAIN, "AWS::SQS::Queue")
FUNCTIONS = {
    name.removesuffix("Function"): MAIN["Globals"]["Function"] | own
    for name, own in of_type(MAIN, "AWS::Serverless::Function").items()
}
