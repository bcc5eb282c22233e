"""Learns which Nomad node this is. The bridge calls it NAME/ID, with the first 8 characters of the id."""

import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trueup.errors import TrueupError
from trueup.witness.procfs import open_files
from trueup.witness.table import Process

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WHOLE_NAME = re.compile(rf"(.+)/((?:{UUID})|[0-9a-f]{{8}})")
_STATE = "/state.db"


class ClientFinder:
    """It needs no token. A client keeps its state.db open, and its id lies beside that."""

    def __init__(self) -> None:
        self._clients: dict[tuple[int, int], tuple[str, str] | None] = {}
        self._last: tuple[str, str] | None = None

    def node(self, given: str | None, agents: Sequence[Process]) -> str:
        self._clients = {each.identity: self._clients.get(each.identity) or _client(each) for each in agents}
        clients = [each for each in self._clients.values() if each]
        if len(clients) > 1:
            raise TrueupError("several Nomad clients run on this host, and their tasks cannot be told apart")
        # Orphans are most likely while the client is dead, so what it was called is kept.
        self._last = clients[0] if clients else self._last
        if whole := _WHOLE_NAME.fullmatch(given or ""):
            # A wipe gives the node a new id. Under the old one, all its new work would look misplaced.
            return f"{whole[1]}/{(self._last[1] if self._last else whole[2])[:8]}"
        if self._last:
            return f"{given or self._last[0]}/{self._last[1][:8]}"
        if given is None:
            raise TrueupError("cannot read the node's id from a running Nomad client: give --node NAME/ID")
        return given


def _client(agent: Process) -> tuple[str, str] | None:
    """Its name and id. An agent that is only a server has none, nor one that is still starting."""
    with suppress(OSError):
        for path in open_files(agent.pid):
            if path.endswith(_STATE):
                identity = Path(f"/proc/{agent.pid}/root{path}").with_name("client-id").read_text().strip()
                if re.fullmatch(UUID, identity):
                    return _name(agent), identity
    return None


def _name(agent: Process) -> str:
    """`-node`, or the last top-level `name` of its configuration, or the host's name."""
    name = socket.gethostname()
    for index, argument in enumerate(agent.arguments):
        if argument.lstrip("-").partition("=")[0] != "config":
            continue
        given = argument.partition("=")[2] or "".join(agent.arguments[index + 1 : index + 2])
        path = Path(f"/proc/{agent.pid}/{'root' if os.path.isabs(given) else 'cwd'}/{given}")
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            with suppress(OSError):
                name = _name_in(file) or name
    return agent.flag("-node", "--node") or name


def _name_in(file: Path) -> str | None:
    if file.suffix not in (".hcl", ".json"):
        return None
    text = file.read_text("utf-8-sig", errors="replace")
    tokens = re.finditer(
        r'(?:"name"|\bname)\s*[=:]\s*"([^"]+)"|"(?:\\.|[^"\\])*"|(?:#|//).*|/\*(?s:.*?)\*/|[{}]', text
    )
    # JSON wraps its top level in braces.
    depth = -1 if text.lstrip().startswith("{") else 0
    for token in tokens:
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[1] and depth == 0:
            return token[1]
    return None
