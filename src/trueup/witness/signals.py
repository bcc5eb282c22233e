"""Carries out a `kill`."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from trueup.client import Refused
from trueup.errors import TrueupError
from trueup.messages import Command
from trueup.witness.copies import Group
from trueup.witness.looking import Eyes, Look
from trueup.witness.procfs import GONE, ProcessReader
from trueup.witness.table import Process

# A process can fork between the look and its signal.
_FORCED_ROUNDS = 5


def kill(eyes: Eyes, command: Command) -> list[int]:
    """Signal those of the command's copies that a fresh look still finds. Returns the pids."""
    number, signalled = signal.SIGKILL if command.force else signal.SIGTERM, set[tuple[int, int]]()
    for _ in range(_FORCED_ROUNDS if command.force else 1):
        look = eyes.look(afresh=True)
        groups = _chosen(look, command)
        targets = [p for each in groups for p in each.processes if p.pid not in each.spared]
        if groups and not targets and not signalled:
            raise Refused("all that is left of it is a daemon, which a witness never signals")
        if not (new := [each for each in targets if each.identity not in signalled]):
            break
        signalled |= {each.identity for each in new if send(eyes.reader, each, number)}
    return sorted(pid for pid, _ in signalled)


def _chosen(look: Look, command: Command) -> list[Group]:
    if look.errors:
        raise TrueupError(f"the look is partial: {look.error}")
    if look.node != command.node:
        raise Refused(f"this node is now called {look.node}")
    of_task = [each for each in look.groups if each.claim.task == command.seen_as]
    chosen = [each for each in of_task if each.id in (command.copies or ())]
    if chosen and any(process.pid == os.getpid() for each in of_task for process in each.processes):
        raise Refused("the witness itself runs in this task")
    if command.reason == "surplus" and any(each.owned for each in chosen):
        raise Refused("the scheduler controls this copy")
    return chosen + _emptied_sandboxes(of_task, chosen)


def _emptied_sandboxes(of_task: Sequence[Group], chosen: Sequence[Group]) -> list[Group]:
    """A pod's containers are children of the same shim as its sandbox, which is of no use without them."""
    going = {each.processes[0].parent for each in chosen if each.claim.container} - {1}
    others = [each for each in of_task if each not in chosen]
    staying = {each.processes[0].parent for each in others if not each.claim.helper}
    sandboxes = [each for each in others if each.claim.helper and each.claim.container]
    # The newest sandbox is the one that the kubelet uses.
    return [each for each in sandboxes[:-1] if each.processes[0].parent in going - staying]


def send(reader: ProcessReader, process: Process, number: int) -> bool:
    """An open /proc/PID is a pidfd. What is read through it and what is signalled are one process, even if its
    pid is given to another in between."""
    with suppress(*GONE):
        pidfd = os.open(f"/proc/{process.pid}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            if reader.is_still(process, pidfd):
                signal.pidfd_send_signal(pidfd, number)
                return True
        except PermissionError:
            raise TrueupError(f"no right to signal pid {process.pid}: the witness needs CAP_KILL") from None
        finally:
            os.close(pidfd)
    return False
