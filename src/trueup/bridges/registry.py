"""Finds bridges by name. The command line reads this, so a bridge is imported only when it is asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.bridges.sdk import Bridge

GROUP = "trueup.bridges"

BUILT_IN = {
    "nomad": "trueup.bridges.nomad.bridge:NomadBridge",
    "kubernetes": "trueup.bridges.kubernetes.bridge:KubernetesBridge",
    "slurm": "trueup.bridges.slurm.bridge:SlurmBridge",
    "celery": "trueup.bridges.celery.bridge:CeleryBridge",
    "mesos": "trueup.bridges.mesos.bridge:MesosBridge",
    "arvados": "trueup.bridges.arvados.bridge:ArvadosBridge",
    "helios": "trueup.bridges.helios.bridge:HeliosBridge",
    "custom": "trueup.bridges.custom.bridge:CustomBridge",
}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    """An installed package cannot take the name of a built-in bridge."""
    found = {name: EntryPoint(name, value, GROUP) for name, value in BUILT_IN.items()}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        found.setdefault(entry.name, entry)
    return found


def bridge_names() -> list[str]:
    return list(_entry_points())


def load_bridge(name: str) -> "type[Bridge]":
    from trueup.bridges.sdk import Bridge

    entry = _entry_points()[name]
    try:
        found = entry.load()
    except Exception as error:
        # It is someone else's code, which may raise anything.
        raise TrueupError(f"cannot load the bridge {name} from {entry.value}: {error!r}") from None
    if not (isinstance(found, type) and issubclass(found, Bridge)):
        raise TrueupError(f"cannot load the bridge {name}: {entry.value} is not a subclass of Bridge")
    return found


def bridge_for_files(name: str, job_pattern: str | None = None) -> "Bridge":
    """The bridge that `--from NAME` stands for."""
    return load_bridge(name)(**({} if job_pattern is None else {"job_pattern": job_pattern}))
