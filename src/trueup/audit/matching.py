"""Both sides of an audit, on disk: what the replay calls for and what the topics hold. And their differences."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import orjson

from trueup.audit.scratch import Database
from trueup.messages.text import clipped

Kind = Literal["command", "finding", "forward"]
KINDS: tuple[Kind, ...] = ("command", "finding", "forward")
RESULTS = ("matched", "missing", "unexpected", "altered")

_LONGEST_BODY = 4000


class Candidate(NamedTuple):
    """A record that is called for, or one that was published. Those with the same kind and identity are compared."""

    kind: Kind
    identity: str
    published: bool
    digest: bytes
    body: bytes
    time: int
    topic: str
    partition: int
    offset: int
    """Where it is; or, if it is only called for, the record that calls for it."""
    in_scope: bool
    required: bool = False


class Difference(NamedTuple):
    result: str
    kind: Kind
    time: int
    topic: str
    partition: int
    offset: int
    detail: str
    expected: bytes | None
    published: bytes | None


def content(fields: Any, **envelope: object) -> tuple[bytes, bytes]:
    """The digest and the body of a record, from its JSON or else its bytes, and from where it is."""
    if not isinstance(fields, dict):
        fields = {"unreadable": fields.decode(errors="backslashreplace")}
    body = orjson.dumps({"record": fields, **envelope}, option=orjson.OPT_SORT_KEYS)
    digest = blake2b(body, digest_size=16).digest()
    if len(body) > _LONGEST_BODY:
        brief = {clipped(name, 60): _brief(value) for name, value in list(fields.items())[:40]}
        body = orjson.dumps({"record": brief, **{name: _brief(value) for name, value in envelope.items()}})
    return digest, body


class Matcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.counts: dict[Kind, Counter[str]] = {kind: Counter(dict.fromkeys(RESULTS, 0)) for kind in KINDS}
        database.define(
            f"CREATE TABLE candidates ({_columns(Candidate._fields)});"
            f"CREATE TABLE differences ({_columns(Difference._fields)})"
        )

    def add(self, candidate: Candidate) -> None:
        self._database.insert("candidates", *candidate)

    def candidates(self) -> Iterator[Iterator[Candidate]]:
        """Those about each thing together, the called-for first."""
        rows = self._database.query("SELECT * FROM candidates ORDER BY kind, identity, published, rowid")
        return (map(Candidate._make, group) for _, group in groupby(rows, itemgetter(0, 1)))

    def match(self, candidates: Iterator[Candidate]) -> list[Candidate]:
        """Returns what was called for, once for each time that it counts as matched, missing or altered."""
        counted: list[Candidate] = []
        expected: list[Candidate] = []
        unmet: list[Candidate] = []
        altered = 0
        for candidate in candidates:
            if not candidate.published:
                expected.append(candidate)
                unmet.append(candidate)
            elif twin := next((each for each in unmet if each.digest == candidate.digest), None):
                unmet.remove(twin)
                self.counts[candidate.kind]["matched"] += twin.in_scope
                counted += [twin] * twin.in_scope
            elif not expected:
                self._differ("unexpected", candidate, "nothing in the log calls for it", None)
            elif any(each.digest == candidate.digest for each in expected):
                # A sender that fails before it commits makes its forwards again, and the receiver drops them.
                if candidate.kind != "forward":
                    self._differ("unexpected", candidate, "it is a second copy", expected[0])
            else:
                altered += 1
                self._differ("altered", candidate, _changes(expected[0].body, candidate.body), expected[0])
                counted += [expected[0]] * (candidate.in_scope or expected[0].in_scope)
        for candidate in unmet[altered:]:
            if candidate.required:
                self._differ(
                    "missing", candidate, "this record calls for it, and it is not on its topic", candidate
                )
                counted += [candidate] * candidate.in_scope
        return counted

    def differences(self) -> Iterator[Difference]:
        rows = self._database.query("SELECT * FROM differences ORDER BY time, topic, partition, offset")
        return map(Difference._make, rows)

    def _differ(self, result: str, candidate: Candidate, detail: str, expected: Candidate | None) -> None:
        if candidate.in_scope or (result == "altered" and expected and expected.in_scope):
            self.counts[candidate.kind][result] += 1
            place = candidate.time, candidate.topic, candidate.partition, candidate.offset
            bodies = expected and expected.body, candidate.body if candidate.published else None
            self._database.insert("differences", result, candidate.kind, *place, detail, *bodies)


def _columns(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _brief(value: Any) -> Any:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    return value if len(text) <= 300 else clipped(text, 300)


def _changes(expected_body: bytes, published_body: bytes) -> str:
    def flat(body: bytes) -> dict[str, str]:
        envelope = orjson.loads(body)
        fields = envelope.pop("record") | {f"its {name}": value for name, value in envelope.items()}
        return {name: orjson.dumps(value).decode() for name, value in fields.items()}

    expected, published = flat(expected_body), flat(published_body)
    changes = [
        f"{clipped(name, 60)} is {clipped(published.get(name, 'absent'), 80)}, "
        f"not {clipped(expected.get(name, 'absent'), 80)}"
        for name in expected | published
        if expected.get(name) != published.get(name)
    ]
    return "; ".join(changes[:6]) or "it differs deep in a long field"
