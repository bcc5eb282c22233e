"""A node's private key, and the file that holds it. Not public."""

import os
from pathlib import Path
from typing import NamedTuple, Self

import orjson
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from trueup.errors import TrueupError
from trueup.files import read_text
from trueup.kafka.connection import Connection


class PrivateKey(NamedTuple):
    node: str
    secret: Ed25519PrivateKey

    @classmethod
    def generate(cls, node: str) -> Self:
        return cls(node, Ed25519PrivateKey.generate())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        try:
            fields = orjson.loads(read_text(path))
            node, secret = fields["node"], bytes.fromhex(fields["private_key"])
            if node and isinstance(node, str):
                return cls(node, Ed25519PrivateKey.from_private_bytes(secret))
        except (ValueError, KeyError, TypeError):
            pass
        # Nothing of the file is quoted, since it holds a secret.
        raise TrueupError(f"{os.fspath(path)} is not a node's key: `trueup keys add` makes one")

    @property
    def public(self) -> str:
        return self.secret.public_key().public_bytes_raw().hex()

    def write(self, path: Path) -> None:
        """Only its owner may read the file, and none is overwritten."""
        fields = {"node": self.node, "private_key": self.secret.private_bytes_raw().hex()}
        try:
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))
        except OSError as error:
            raise TrueupError(f"cannot write {path}: {error.strerror}") from None


def node_of(connection: Connection, given: str | None = None) -> str | None:
    """The node that a program speaks for: the one that was given, which must be its key's if it has a key."""
    if connection.node_key is None:
        return given
    node = PrivateKey.read(connection.node_key).node
    if given not in (None, node):
        raise TrueupError(f"{connection.node_key} is the key of {node}, and this node is {given}")
    return node
