"""Avro and Protobuf. The registry is a stand-in with Confluent's routes, and Confluent's own client writes the Avro."""

import asyncio
import base64
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.bridges.custom.site import BIG, EXAMPLES, assignment, status
from trueup.bridges.custom.decoding import Decoder, Format
from trueup.bridges.custom.model import Source
from trueup.bridges.sdk.live import Gap


def avro(name, **fields):
    return json.dumps(
        {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    )


STATES = 'syntax = "proto3"; package acme; enum State { RUNNING = 0; FAILED = 1; }'
TASKS = """syntax = "proto3"; package acme; import "acme/states.proto"; import "google/protobuf/timestamp.proto";
message Other { string x = 1; }
message Task { uint64 task_id = 1; State state = 2; google.protobuf.Timestamp at = 3; }"""
# Field 1, holding 2**53 + 1. The state is the enum's first value, so it is not on the wire.
TASK = bytes.fromhex("088180808080808010")
LONG = bytes.fromhex("8280808080808020")
EVENTS = '{type: "status", task: .task_id, state: (.state // "running"), node: $key}'


class Registry:
    def __init__(self):
        self.schemas, self.subjects, self.up, self.login = [], {}, True, None

    def add(self, subject, schema, **more):
        self.schemas.append(
            {"schema": schema, "id": len(self.schemas) + 1, "subject": subject, "version": 1, **more}
        )
        self.subjects[subject] = self.schemas[-1]
        return b"\0" + len(self.schemas).to_bytes(4)

    async def answer(self, request):
        _, kind, name, *rest = request.path.split("/")
        if not self.up or request.headers.get("Authorization") != self.login:
            return web.Response(status=401 if self.up else 404)
        if kind not in ("subjects", "schemas"):
            return web.json_response({"error_code": 404, "message": "no such route"}, status=404)
        if request.method == "POST":
            self.add(name, (await request.json())["schema"])
        found = (
            self.subjects.get(name)
            if kind == "subjects"
            else next(iter(self.schemas[int(rest[0]) - 1 :]), None)
        )
        return web.json_response(found or {"error_code": 40403}, status=200 if found else 404)


@pytest.fixture
async def registry():
    made, app = Registry(), web.Application()
    app.router.add_route("*", "/{path:.*}", made.answer)
    async with TestServer(app, host="127.0.0.1") as server:
        made.url = str(server.make_url(""))
        yield made


async def reader(**keys):
    source = Source(topic="t", speaks_for="executors", events=EVENTS, **keys)
    await (format := Format(source)).load()

    async def read(value, key=None):
        raw = SimpleNamespace(value=value, key=key, headers=(), timestamp=1)
        _, made = await Decoder(source, format).events(raw, 1)
        return made.cause or [(each.task, each.state, each.node) for each in made.events]

    return read, format


async def test_json_is_one_value_with_or_without_a_registrys_prefix():
    read, _ = await reader(key_format="integer")
    assert await read(b'\0\0\0\0\7{"task_id": 1}', BIG.to_bytes(8)) == [("1", "running", str(BIG))]
    assert "not JSON" in await read(b'{"task_id": 1}, "another key"')
    assert "set format and registry" in await read(b"\0\0\0\0\7" + LONG)


async def test_schema_files(tmp_path):
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme" / "states.proto").write_text(STATES)
    (tmp_path / "tasks.proto").write_text(TASKS, "utf-8-sig")
    (tmp_path / "task.avsc").write_text(avro("Task", task_id="long"), "utf-16")
    for format, file, more, data in [
        ("avro", "task.avsc", {}, LONG),
        ("protobuf", "tasks.proto", {"message": "Task"}, TASK),
    ]:
        read, written = await reader(format=format, schema_file=tmp_path / file, **more)
        assert await read(data) == [(str(BIG), "running", None)]
        assert "it may need `registry`" in await read(b"\0\0\0\0\1" + data)
        assert "of this schema" in await read(data[:-1])
        assert await written.encode({"task_id": BIG}) == data
        with pytest.raises(ValueError, match="does not fit"):
            await written.encode({"task_id": 1, "misspelt": 1})
    with pytest.raises(ValueError, match=r"set message to one of acme\.Other, acme\.Task"):
        await reader(format="protobuf", schema_file=tmp_path / "tasks.proto")


async def test_a_registrys_references_keys_and_outage(registry, tmp_path):
    (tmp_path / "login").write_text("user:secret\n")
    registry.login = "Basic " + base64.b64encode(b"user:secret").decode()
    registry.add("acme/states", STATES, schemaType="PROTOBUF")
    registry.subjects["states"] = registry.subjects["acme/states"]
    references = [{"name": "acme/states.proto", "subject": "states", "version": 1}]
    prefix = registry.add("t-value", TASKS, schemaType="PROTOBUF", references=references)
    registry.add("name", '{"type": "enum", "name": "Host", "symbols": ["n0", "n1"]}')
    key = registry.add("t-key", '"Host"', references=[{"name": "Host", "subject": "name", "version": 1}])
    keys = {"registry": registry.url, "registry_login": tmp_path / "login", "key_format": "registry"}
    read, written = await reader(format="protobuf", message="Task", **keys)

    # The file's second message: a list of one index, which is 1.
    record = prefix + b"\x02\x02" + TASK
    registry.up = False
    with pytest.raises(Gap, match="answered 404"):
        await read(record)
    registry.up = True
    assert await read(record, key + b"\x02") == [(str(BIG), "running", "n1")]
    assert await written.encode({"task_id": BIG}) == record
    assert await read(b"\0\0\0\0\x63\0") == "the Schema Registry has no schemas/ids/99"
    assert "zero byte" in await read(b"{}")


async def test_the_avro_recipe_leads_to_a_kill_in_avro(site, registry):
    site.describe((EXAMPLES / "topics-avro.toml").read_text().replace("http://localhost:8081", registry.url))
    client, names = (
        SchemaRegistryClient({"url": registry.url}),
        {"appId": "string", "taskId": "long", "host": "string"},
    )
    goal = {"type": "enum", "name": "Goal", "symbols": ["RUN", "STOP"]}
    registry.add(
        f"{site.topic('executor-commands')}-value", avro("Order", op="string", taskId="long", force="boolean")
    )
    for topic, schema, value in [
        ("task-status", avro("Status", **names, taskStatus=["null", "string"]), status(BIG)),
        ("task-assignments", avro("Assignment", **names, goal=goal), assignment(BIG, "STOP")),
    ]:
        context = SerializationContext(site.topic(topic), MessageField.VALUE)
        await site.write(topic, await asyncio.to_thread(AvroSerializer(client, schema), value, context))
    registry.up = False
    bridge = await site.start("--apply")
    await bridge.logged("Schema Registry")
    await site.worker()
    assert await site.letters() == [] and not site.log.find("sync")

    registry.up = True
    order = (await site.commands())[0].value
    context = SerializationContext(site.topic("executor-commands"), MessageField.VALUE)
    assert await asyncio.to_thread(AvroDeserializer(client), order, context) == {
        "op": "KILL",
        "taskId": BIG,
        "force": False,
    }
