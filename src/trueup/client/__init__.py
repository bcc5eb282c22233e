"""Connect a scheduler or an executor to trueup: publish events, and carry out commands."""

from trueup.client.client import Client
from trueup.client.errors import Refused, Unreachable
from trueup.client.receiver import for_node, for_scheduler, for_witness
from trueup.errors import TrueupError

__all__ = ["Client", "Refused", "TrueupError", "Unreachable", "for_node", "for_scheduler", "for_witness"]
