"""Celery's Redis, as kombu lays it out. Every call blocks. Only JSON is parsed, and no task's body is opened."""

import json
import re
import ssl
import time
import uuid
from base64 import b64decode
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import redis
from kombu import Connection, Exchange, Producer
from kombu.exceptions import KombuError

from trueup.bridges.celery.records import Message
from trueup.bridges.sdk import Fields, TrueupError

FAILURES = (redis.RedisError, KombuError, OSError)
Answers = dict[str, dict[str, list[Any]]]
"""By worker and by question. Workers that share a name give several."""

_PROCESS = re.compile(r"celery/(.{1,300}/[^/]{1,36})")
_RERUNS = "trueup_reruns"
_CHUNK = 200
_SOCKET_SECONDS = 15.0
# Nobody waits for a worker whose connections have no name, but it should be heard.
_LEAST_WAIT, _LONGEST_WAIT = 0.5, 5.0
# Redis undoes nothing if a script fails, so the message is removed last.
_MOVE = """
if tonumber(redis.call('zscore', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return 0 end
if redis.call('hexists', KEYS[2], ARGV[1]) == 0 then return 0 end
if KEYS[3] then redis.call('rpush', KEYS[3], ARGV[3]) end
redis.call('hdel', KEYS[2], ARGV[1])
return redis.call('zrem', KEYS[1], ARGV[1])
"""


class Broker:
    """It never consumes through kombu, which would then redeliver tasks by the bridge's own visibility timeout."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        scheme = url.partition("://")[0]
        if scheme not in ("redis", "rediss", "sentinel"):
            raise TrueupError("the bridge works only with Redis: the broker's URL must begin with redis://")
        own = {"socket_timeout": _SOCKET_SECONDS, "socket_connect_timeout": _SOCKET_SECONDS}
        # Unless the URL says otherwise. kombu's own default checks no certificate.
        tls = {"ssl": {"ssl_cert_reqs": ssl.CERT_REQUIRED}} if scheme == "rediss" else {}
        try:
            self._template = Connection(
                url, transport_options={**options, **own, "client_name": "trueup"}, **tls
            )
        except (ValueError, KeyError, TypeError):
            raise TrueupError("the broker's URL must be of the form redis://:PASSWORD@HOST:PORT/DB") from None
        where = self._template
        self._database = str(where.virtual_host or "").strip("/") or "0"
        if not self._database.isdecimal():
            raise TrueupError("the broker's URL must end in the number of a database, such as /0")
        self._prefix = str(options.get("global_keyprefix", ""))
        self.address = f"{scheme}://{where.hostname}:{where.port or 6379}/{self._database}"
        self.address += f" under {self._prefix}" if self._prefix else ""
        self._replies = f"trueup.replies.{uuid.uuid4().hex}"
        self._known: dict[tuple[bytes, float], Message | None] = {}
        self._connection: Connection | None = None

    def open(self) -> None:
        self._connection = self._template.clone()
        try:
            self._channel = self._connection.channel()
        except (ValueError, TypeError) as error:
            raise TrueupError(f"the broker's URL or transport options are wrong: {error}") from None
        # kombu's own client adds the prefix to only some commands.
        self._redis: Any = redis.Redis(connection_pool=self._channel.pool)
        self._index = self._prefix + self._channel.unacked_index_key
        self._unacked = self._prefix + self._channel.unacked_key

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*FAILURES):
                connection.release()

    def idle_timeout(self) -> int | None:
        """After how long Redis closes an idle connection. None if it will not say."""
        with suppress(redis.ResponseError, KeyError):
            return int(self._redis.config_get("timeout")["timeout"])
        return None

    def connected(self) -> frozenset[str]:
        names = (each["name"] for each in self._redis.client_list() if int(each["db"]) == int(self._database))
        return frozenset(match[1] for match in map(_PROCESS.fullmatch, names) if match)

    def messages(self) -> tuple[list[Message], int]:
        """Those that are unacknowledged, and how many more there are that cannot be read as tasks."""
        index: list[tuple[bytes, float]] = self._redis.zrange(self._index, 0, -1, withscores=True)
        self._known = {entry: self._known[entry] for entry in index if entry in self._known}
        new = [entry for entry in index if entry not in self._known]
        for start in range(0, len(new), _CHUNK):
            some = new[start : start + _CHUNK]
            for entry, stored in zip(
                some, self._redis.hmget(self._unacked, [tag for tag, _ in some]), strict=True
            ):
                if stored is not None:
                    self._known[entry] = _message(*entry, stored)
        messages = [message for message in self._known.values() if message is not None]
        return messages, len(self._known) - len(messages)

    def ask(
        self, questions: Mapping[str, Fields], expected: set[str], only: Mapping[str, set[str]]
    ) -> tuple[Answers, int]:
        """`only` has the workers for each question that is not for all. Also counts the answers that are not JSON."""
        producer = Producer(self._channel)
        tickets = {uuid.uuid4().hex: name for name in questions if only.get(name, True)}
        owed = {(worker, name) for name in tickets.values() for worker in only.get(name, expected)}
        for ticket, name in tickets.items():
            request = {
                "method": name,
                "arguments": questions[name],
                "destination": [*only.get(name, ())] or None,
            }
            request |= {"ticket": ticket, "reply_to": {"exchange": "", "routing_key": self._replies}}
            exchange = Exchange("celery.pidbox", "fanout", durable=False)
            producer.publish(request, exchange=exchange, declare=[exchange], serializer="json")
        answers: Answers = defaultdict(lambda: defaultdict(list))
        began, unreadable = time.monotonic(), 0
        while True:
            if (left := began + (_LONGEST_WAIT if owed else _LEAST_WAIT) - time.monotonic()) <= 0:
                return dict(answers), unreadable
            if popped := self._redis.brpop([self._prefix + self._replies], max(left, 0.01)):
                try:
                    envelope = json.loads(popped[1])
                    # Any other is a late answer to an earlier question.
                    if question := tickets.get(envelope["headers"]["ticket"]):
                        for worker, answer in json.loads(b64decode(envelope["body"])).items():
                            answers[worker][question].append(answer)
                            owed.discard((worker, question))
                except (ValueError, KeyError, TypeError, AttributeError):
                    unreadable += 1

    def queue_of(self, message: Message) -> str | None:
        """Where it came from, if it is still stored and that is one queue."""
        if (stored := self._redis.hget(self._unacked, message.tag)) is None:
            return None
        _, exchange, routing_key = json.loads(stored)
        bindings = self._channel.get_table(exchange) if exchange else [(routing_key, "", routing_key)]
        queues = {
            each[2]
            for each in bindings
            if len(each) == 3 and (each[0] == routing_key or (each[1] and re.match(each[1], routing_key)))
        }
        return str(queues.pop()) if len(queues) == 1 else None

    def put_back(self, message: Message, queue: str) -> None:
        """At the head of the queue. The new tag keeps the old holder from acknowledging or restoring it."""
        if (stored := self._redis.hget(self._unacked, message.tag)) is not None:
            payload = json.loads(stored)[0]
            payload["headers"] |= {"redelivered": True, _RERUNS: message.reruns + 1}
            payload["properties"]["delivery_tag"] = str(uuid.uuid4())
            payload["properties"].setdefault("delivery_info", {})["redelivered"] = True
            keys = self._index, self._unacked, self._prefix + queue
            self._redis.eval(_MOVE, 3, *keys, message.tag, message.delivered, json.dumps(payload))

    def drop(self, message: Message) -> None:
        self._redis.eval(_MOVE, 2, self._index, self._unacked, message.tag, message.delivered)


def _message(tag: bytes, delivered: float, stored: bytes) -> Message | None:
    try:
        headers = json.loads(stored)[0]["headers"]
        return Message(
            id=headers["id"],
            job=headers["task"],
            tag=tag.decode(),
            delivered=delivered,
            reruns=headers.get(_RERUNS, 0),
        )
    except (ValueError, LookupError, TypeError):
        return None
