"""`trueup keys`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueup.cli import operating
from trueup.cli.operating import note, say, say_json, say_rows
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.messages.events import NodeKey
    from trueup.operate.link import Link


@click.group("keys", short_help="Give nodes keys, so that each speaks only for itself.")
def command() -> None:
    """Add, list and revoke the keys with which nodes sign what they report."""


@command.command("add", short_help="Make a key for each node.")
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    default=".",
    help="Where to write the files.  [default: here]",
)
@operating.why_option
@operating.by_option
@operating.timeout_option
@operating.json_option
@kafka_options
def add(
    nodes: tuple[str, ...],
    directory: Path,
    why: str | None,
    by: str | None,
    timeout: float,
    as_json: bool,
    settings: Settings,
) -> int:
    """Make a key for each NODE, write it to NODE.key, and tell the workers its public half.

    Move each file to its node, and keep no copy. A node's earlier keys stay valid until they are revoked.
    """
    from urllib.parse import quote

    from trueup.client.node_key import PrivateKey
    from trueup.messages.signing import key_id
    from trueup.operate.node_keys import Keyring

    keys = {directory / f"{quote(node, safe='')}.key": PrivateKey.generate(node) for node in nodes}
    events = [_event(by, why, node=key.node, public_key=key.public) for key in keys.values()]
    for path in keys:
        if path.exists():
            raise TrueupError(f"{path} exists, so nothing was changed: move it away, or give --dir")

    async def run(link: "Link") -> str | None:
        keyring = await Keyring(link).catch_up()
        keyring.require_rules()
        for path, key in keys.items():
            key.write(path)
            if as_json:
                say_json({"type": "key", "node": key.node, "key": key_id(key.public), "file": str(path)})
            else:
                say(f"Wrote the key {key_id(key.public)} of {key.node} to {path}")
        return await keyring.change(events, timeout)

    return _say_result(operating.with_link(settings, run), "The workers accept what these keys sign.")


@command.command("revoke", short_help="Stop accepting a node's keys.")
@click.argument("node", callback=operating.text_argument)
@click.option("--key", "chosen", metavar="ID", help="Only this one.  [default: all of the node's]")
@operating.why_option
@operating.by_option
@operating.timeout_option
@kafka_options
def revoke(
    node: str, chosen: str | None, why: str | None, by: str | None, timeout: float, settings: Settings
) -> int:
    """Stop accepting what NODE signs.

    An agent that is left with no key falls silent, so its node goes down and its tasks count as lost.
    """
    from trueup.operate.node_keys import Keyring

    async def run(link: "Link") -> str | None:
        keyring = await Keyring(link).catch_up()
        keys = keyring.nodes.get(node, {})
        if not keys or (chosen is not None and chosen not in keys):
            raise TrueupError(f"{node} has no key{f' {chosen}' if chosen else ''}: see `trueup keys list`")
        public_key = None if chosen is None else keys[chosen].public
        return await keyring.change(
            [_event(by, why, node=node, public_key=public_key, revoked=True)], timeout
        )

    done = f"The key {chosen} of {node} is revoked." if chosen else f"Every key of {node} is revoked."
    return _say_result(operating.with_link(settings, run), done)


@command.command("list", short_help="Show the keys, and when each was last used.")
@operating.json_option
@kafka_options
def list_keys(as_json: bool, settings: Settings) -> None:
    """Show each key that the workers accept."""
    from trueup.audit.scope import exact_stamp, stamp
    from trueup.operate.node_keys import Keyring

    shown = exact_stamp if as_json else stamp
    keyring = operating.with_link(settings, lambda link: Keyring(link).catch_up())
    rows = [
        {"node": node, "key": name, "added": shown(key.added), "by": key.by}
        | {"used": shown(key.last_used) if key.last_used else None}
        for node, keys in sorted(keyring.nodes.items())
        for name, key in keys.items()
    ]
    if as_json:
        for row in rows:
            say_json({"type": "key", **row})
    elif rows:
        say_rows(rows)
    else:
        say("No node has a key.")


def _event(by: str | None, why: str | None, **fields: Any) -> "NodeKey":
    from pydantic import ValidationError

    from trueup.messages.codec import describe
    from trueup.messages.events import NodeKey

    try:
        return NodeKey(**fields, **operating.remarks(by, why))
    except ValidationError as error:
        raise click.UsageError(f"{describe(error)}.") from None


def _say_result(trouble: str | None, done: str) -> int:
    note(done if trouble is None else f"The change is NOT yet in force: {trouble}.")
    return 0 if trouble is None else 1
