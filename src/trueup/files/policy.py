"""Reads a policy from a JSON, TOML or YAML file."""

import tomllib
from typing import Any

import orjson
import yaml
from pydantic import ValidationError

from trueup.errors import TrueupError
from trueup.files.opening import Source, read_text, source_name
from trueup.messages.codec import describe
from trueup.messages.events import Policy
from trueup.messages.normalize import normalize
from trueup.messages.settings import JobSettings, nearest_name
from trueup.messages.text import clipped

# The parsers of TOML and YAML are slow. This is several times what the most globs need.
MAX_POLICY_CHARACTERS = 512 * 1024
_YAML_SOURCE = '"<unicode string>", '


def read_policy(source: Source) -> Policy:
    name = source_name(source)
    try:
        text = read_text(source, MAX_POLICY_CHARACTERS)
        if not text.strip():
            # A failed export leaves such a file, and taking it as the defaults would lift shadow and protect.
            raise ValueError("the file is empty; for the default policy, write {}")
        return policy_from(parse_settings(name.lower().removesuffix(".gz"), text))
    except RecursionError:
        raise TrueupError(f"{name}: nested too deeply") from None
    except (ValueError, yaml.YAMLError) as error:
        raise TrueupError(
            f"{name}: {clipped(' '.join(str(error).replace(_YAML_SOURCE, '').split()), 500)}"
        ) from None


def policy_from(settings: Any) -> Policy:
    """Stricter than an event: every field must be a setting. Raises ValueError with the cause."""
    if not isinstance(settings, dict):
        raise ValueError("a policy is a table of settings, such as grace = 30")
    try:
        policy = Policy.model_validate(normalize(settings))
    except ValidationError as error:
        raise ValueError(describe(error)) from None
    _refuse_unknown(settings, Policy)
    for job_settings in (settings.get("jobs") or {}).values():
        _refuse_unknown(job_settings or {}, JobSettings)
    return policy


def _refuse_unknown(settings: dict[Any, Any], model: type[JobSettings]) -> None:
    for name in map(str, settings):
        if name not in model.model_fields:
            nearest = nearest_name(name, model.model_fields, cutoff=0)
            raise ValueError(f"there is no setting {clipped(name, 60)!r}; the nearest is {nearest}")


def parse_settings(name: str, text: str) -> Any:
    """TOML, unless the file's name or an opening brace says YAML or JSON."""
    if name.endswith((".yaml", ".yml")):
        return yaml.safe_load(text) or {}
    if name.endswith((".json", ".jsonl")) or text.lstrip().startswith("{"):
        return orjson.loads(text)
    return tomllib.loads(text)
