"""Carries a command out, as the file's actions say."""

import asyncio
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import orjson
from aiokafka import AIOKafkaProducer

from trueup.bridges.custom.arguments import Unsafe, arguments_for
from trueup.bridges.custom.decoding import Format
from trueup.bridges.custom.expressions import Expression
from trueup.bridges.custom.model import Response
from trueup.bridges.sdk import TrueupError, clipped
from trueup.bridges.sdk.live import Gap, KafkaCluster, Plan, Refused, run_program
from trueup.messages import Command, encode

_SEND_SECONDS = 30


class ToProgram:
    def __init__(self, action: Response, directory: Path) -> None:
        self.action, self._directory = action, directory

    async def plan(self, command: Command) -> Plan | None:
        action, encoded = self.action, encode(command)
        try:
            more = arguments_for(action.args, orjson.loads(encoded)) if action.args else []
        except Unsafe as error:
            raise Refused(str(error)) from None
        except ValueError as error:
            raise TrueupError(f"args: {error}") from None
        if more is None:
            return None
        fixed = list(action.command or ())
        run = partial(
            run_program,
            [*fixed, *more],
            action.timeout,
            stdin=action.stdin.encode(),
            env={"COMMAND_JSON": _without_spec(command)},
            cwd=self._directory,
        )
        # The fixed arguments may hold a password.
        return Plan(" ".join(["run", fixed[0], *(["…"] if fixed[1:] else []), *map(shlex.quote, more)]), run)


def _without_spec(command: Command) -> str:
    """A spec may be larger than one variable can be."""
    return encode(command.model_copy(update={"spec": None})).decode()


class ToTopic:
    def __init__(self, action: Response, kafka: KafkaCluster, format: Format) -> None:
        self.action, self.kafka, self._format = action, kafka, format
        self.producer: AIOKafkaProducer

    async def plan(self, command: Command) -> Plan | None:
        action, encoded = self.action, encode(command)
        try:
            if not (records := action.record(encoded) if action.record else []):
                return None
            key = _as_bytes(_one(action.key, encoded, "key")) if action.key else command.key.encode()
            headers = _one(action.headers, encoded, "headers") if action.headers else {}
            if not isinstance(headers, dict):
                raise ValueError("headers must give an object")
            values = [None if record is None else await self._format.encode(record) for record in records]
        except ValueError as error:
            raise TrueupError(f"the record for {action.topic}: {error}") from None
        shown = clipped(" ".join(orjson.dumps(record).decode() for record in records), 1000)
        pairs = [(name, _as_bytes(value)) for name, value in headers.items()]
        return Plan(f"write {shown} to {action.topic}", partial(self._send, values, key, pairs))

    async def _send(self, values: list[bytes | None], key: bytes | None, headers: list[Any]) -> None:
        try:
            with self.kafka.reaching():
                async with asyncio.timeout(_SEND_SECONDS):
                    for value in values:
                        await self.producer.send_and_wait(self.action.topic, value, key, headers=headers)
        except TimeoutError:
            raise Gap(f"cannot write to {self.action.topic}: no answer in {_SEND_SECONDS} s") from None


def _one(expression: Expression, command: bytes, name: str) -> Any:
    if len(outputs := expression(command)) != 1:
        raise ValueError(f"{name} must give one value")
    return outputs[0]


def _as_bytes(value: Any) -> bytes | None:
    return None if value is None else value.encode() if isinstance(value, str) else orjson.dumps(value)


async def plan_all(actions: list[ToProgram | ToTopic], command: Command) -> Plan:
    """Every action that takes the command, in the file's order."""
    plans = [await each.plan(command) for each in actions if command.action in each.action.on]
    if not (taken := [plan for plan in plans if plan]):
        raise Refused(f"the file has no action for this {command.action}")

    async def call() -> None:
        for plan in taken:
            if plan.call:
                await plan.call()

    return Plan(", then ".join(plan.words for plan in taken), call)
