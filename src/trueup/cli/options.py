"""Settings shared by the commands: flags first, then TRUEUP_* variables, then trueup.toml."""

import difflib
import functools
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueup.cli.json_logs import log_as_json
from trueup.errors import TrueupError
from trueup.messages.versions import NEWEST_RULES

if TYPE_CHECKING:
    from trueup.kafka.connection import Connection

SETTINGS_FILE = Path("trueup.toml")
_PATH = click.Path(path_type=Path)
_TYPES: dict[str, click.ParamType] = {
    "brokers": click.STRING,
    "prefix": click.STRING,
    "data_dir": _PATH,
    "kafka_config": _PATH,
    "node_key": _PATH,
    "partitions": click.IntRange(1, 1024),
    "replication": click.IntRange(1, 32),
    "standbys": click.IntRange(0, 8),
    "session_timeout": click.FloatRange(1, 300),
    "cache_mb": click.IntRange(16, 1 << 20),
    "metrics": click.STRING,
    "stuck_after": click.FloatRange(1, 86_400),
    "max_rules": click.IntRange(1, NEWEST_RULES),
    "log_format": click.Choice(["text", "json"], case_sensitive=False),
}


@dataclass(frozen=True)
class Settings:
    brokers: str | None = None
    prefix: str = "trueup"
    data_dir: Path = Path("trueup-data")
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    node_key: Path | None = None
    partitions: int | None = None
    replication: int | None = None
    standbys: int = 1
    session_timeout: float = 10.0
    cache_mb: int = 256
    metrics: str = "127.0.0.1"
    stuck_after: float = 120.0
    max_rules: int = NEWEST_RULES
    log_format: str = "text"

    def find_brokers(self) -> str | None:
        """The brokers that are set, or else the local Kafka that runs in the data directory."""
        from trueup.kafka.local import running_broker

        return self.brokers or running_broker(self.data_dir)

    def connection(self) -> "Connection":
        from trueup.kafka.connection import Connection

        brokers = self.find_brokers()
        if brokers is None:
            raise TrueupError(
                f"no broker is set and no local Kafka is running in {self.data_dir}: "
                "give -b HOST:PORT, or start `trueup run`"
            )
        return Connection(brokers, self.prefix, self.properties, self.node_key)


def _plain(name: str) -> str:
    return name.lstrip("-").replace("-", "_").lower()


def setting(*declarations: str, help: str, metavar: str) -> Callable[[Any], Any]:
    """A flag for one of the settings. Its name is the last declaration."""
    return click.option(*declarations, type=_TYPES[_plain(declarations[-1])], metavar=metavar, help=help)


def with_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `setting` flags by one argument, `settings`."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        flags = {name: kwargs.pop(name) for name in _TYPES if name in kwargs}
        settings = load_settings(flags, kwargs.pop("kafka_property", ()))
        if "node_key" not in flags:
            # A scheduler on the same host may share the variable or the file, and must not speak as the node.
            settings = replace(settings, node_key=None)
        if settings.log_format == "json":
            log_as_json()
        return function(*args, settings=settings, **kwargs)

    return call


data_dir_option = setting(
    "--data-dir", metavar="DIR", help="Where state and the local Kafka are kept.  [default: trueup-data]"
)


node_key_option = setting("--node-key", metavar="FILE", help="Speak only for one node, with its key.")


def kafka_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add -b, --prefix, --data-dir, -F, -X and --log-format to a command, which receives them as `settings`."""
    options = [
        setting("-b", "--brokers", metavar="HOST:PORT,...", help="Kafka brokers.  [default: the local one]"),
        setting("--prefix", metavar="NAME", help="Prefix of the topics.  [default: trueup]"),
        data_dir_option,
        setting("-F", "--kafka-config", metavar="FILE", help="File of Kafka properties, as for kcat."),
        click.option(
            "-X",
            "kafka_property",
            metavar="NAME=VALUE",
            multiple=True,
            help="One Kafka property, as for kcat.",
        ),
        setting("--log-format", metavar="text|json", help="Of the log on standard error.  [default: text]"),
    ]
    command = with_settings(function)
    for option in reversed(options):
        command = option(command)
    return command


def load_settings(flags: Mapping[str, Any], flag_properties: Iterable[str] = ()) -> Settings:
    from trueup.kafka.properties import parse_properties

    given = {name: value for name, value in flags.items() if value is not None}
    layers = [_from_file(), (_from_environment(), []), (given, list(flag_properties))]
    values: dict[str, Any] = {}
    properties: dict[str, str] = {}
    for layer, entries in layers:
        found = {}
        if path := layer.pop("kafka_config", None):
            found = read_properties(path)
        found |= parse_properties(entries, "Kafka properties")
        if "bootstrap.servers" in found:
            layer.setdefault("brokers", found.pop("bootstrap.servers"))
        values |= layer
        properties |= found
    return Settings(properties=properties, **values)


def read_properties(path: Path) -> dict[str, str]:
    from trueup.kafka.properties import parse_properties

    if "=" in str(path) and not os.path.exists(path):
        # It is not quoted, since it may be a property with a secret.
        raise TrueupError("-F takes a file that exists; for one NAME=VALUE use -X")
    return parse_properties(re.split(r"\r\n?|\n", _read_text(path)), str(path))


def _from_environment() -> dict[str, Any]:
    variables = {f"TRUEUP_{name.upper()}": name for name in _TYPES}
    values = {}
    for variable, value in os.environ.items():
        if variable in variables:
            if value:
                values[variables[variable]] = _convert(variables[variable], value, variable)
        elif variable.startswith("TRUEUP_"):
            # Only near misses are refused: Kubernetes sets TRUEUP_PORT and the like for a service so named.
            suffix = _plain(variable.removeprefix("TRUEUP_"))
            if nearest := difflib.get_close_matches(suffix, _TYPES, n=1, cutoff=0.8):
                raise TrueupError(f"unknown setting {variable!r}; did you mean TRUEUP_{nearest[0].upper()}?")
    return values


def _from_file() -> tuple[dict[str, Any], list[str]]:
    """The settings in trueup.toml, and its [kafka] table as name=value entries."""
    if not SETTINGS_FILE.exists():
        return {}, []
    try:
        document = tomllib.loads(_read_text(SETTINGS_FILE))
    except tomllib.TOMLDecodeError as error:
        raise TrueupError(f"{SETTINGS_FILE}: {error}") from None
    kafka = document.pop("kafka", {})
    if not isinstance(kafka, dict):
        raise TrueupError(f"{SETTINGS_FILE}: kafka must be a table of properties")
    values = {}
    for key, value in document.items():
        name = _plain(key)
        if name not in _TYPES:
            nearest = difflib.get_close_matches(name, [*_TYPES, "kafka"], n=1, cutoff=0)[0]
            raise TrueupError(f"{SETTINGS_FILE}: unknown setting {key!r}; did you mean {nearest}?")
        if name == "brokers" and isinstance(value, list):
            value = ",".join(map(str, value))
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise TrueupError(f"{SETTINGS_FILE}: {key} must be text or a number")
        values[name] = _convert(name, str(value), f"{SETTINGS_FILE}: {key}")
    return values, _entries(kafka)


def _entries(table: Mapping[str, Any], prefix: str = "") -> list[str]:
    """TOML reads an unquoted `sasl.username` as a nested table; join such names up again."""
    entries = []
    for key, value in table.items():
        entries += (
            _entries(value, f"{prefix}{key}.") if isinstance(value, dict) else [f"{prefix}{key}={value}"]
        )
    return entries


def _convert(name: str, text: str, source: str) -> Any:
    try:
        return _TYPES[name].convert(text, None, None)
    except click.BadParameter as error:
        raise TrueupError(f"{source}: {error.message}") from None


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise TrueupError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TrueupError(f"cannot read {path}: it is not UTF-8 or UTF-16 text") from None
