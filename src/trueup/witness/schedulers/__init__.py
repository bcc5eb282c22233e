"""How each scheduler marks the processes of its tasks."""

from trueup.witness.schedulers.base import Scheduler
from trueup.witness.schedulers.kubernetes import Kubernetes
from trueup.witness.schedulers.nomad import Nomad
from trueup.witness.schedulers.slurm import Slurm

SCHEDULERS: dict[str, type[Scheduler]] = {"nomad": Nomad, "kubernetes": Kubernetes, "slurm": Slurm}
