import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import jsonschema
import pytest
import yaml

from trueup.kafka import headers
from trueup.kafka.connection import TopicNames
from trueup.messages.codec import EVENT_TYPES

SCHEMAS = Path(__file__).parents[2] / "schemas"
DOCUMENT = yaml.safe_load((SCHEMAS / "asyncapi.yaml").read_text())


def resolved(node, root=DOCUMENT):
    """With each reference replaced by what it refers to."""
    if isinstance(node, list):
        return [resolved(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" not in node:
        return {key: resolved(value, root) for key, value in node.items()}
    file, _, pointer = node["$ref"].partition("#")
    target = root = json.loads((SCHEMAS / file).read_text()) if file else root
    for step in pointer.split("/")[1:]:
        target = target[step]
    return resolved(target, root)


def test_it_describes_the_public_topics_and_every_message():
    document, topics = resolved(DOCUMENT), TopicNames.under("{prefix}")
    carried = {
        channel["address"]: {
            message["payload"].get("properties", {}).get("type", {}).get("const")
            for message in channel["messages"].values()
        }
        for channel in document["channels"].values()
    }

    def events_on(topic):
        return {name for name, model in EVENT_TYPES.items() if topic == model._TOPIC} | {
            "ack",
            "approval",
            "reset",
            "start",
        }

    assert carried == {
        topics.events: events_on("events"),
        topics.cluster: events_on("cluster") | {"status"},  # A witness's.
        topics.actions: {"command"},
        topics.findings: {"finding"},
        topics.dead_letters: {None},
    }
    added = {
        headers.STAGE,
        headers.TOPIC,
        headers.PARTITION,
        headers.OFFSET,
        headers.CAUSE,
        headers.TRUNCATED,
    }
    assert set(document["components"]["messages"]["deadLetter"]["headers"]["properties"]) == added


@pytest.mark.live
def test_it_is_valid_by_the_specifications_own_schema(tmp_path):
    assert shutil.which("npm"), "this test needs npm on PATH, to fetch AsyncAPI's JSON Schema"
    subprocess.run(
        ["npm", "pack", "--silent", "--prefer-offline", "@asyncapi/specs@6.11.1"], cwd=tmp_path, check=True
    )
    with tarfile.open(next(tmp_path.glob("*.tgz"))) as package:
        schema = json.load(package.extractfile(f"package/schemas/{DOCUMENT['asyncapi']}-without-$id.json"))
    validator = jsonschema.Draft7Validator(schema)

    validator.validate(DOCUMENT)
    validator.validate(DOCUMENT | {"components": resolved(DOCUMENT["components"])})
    assert not validator.is_valid(DOCUMENT | {"operations": {"wrong": {"action": "publish"}}})
