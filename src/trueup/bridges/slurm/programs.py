"""Runs Slurm's own commands, so that nothing in the environment can narrow or reshape what they print."""

import os
import re
from typing import NamedTuple

from trueup.bridges.sdk import Fields
from trueup.bridges.sdk.live import Gap, ProgramFailed, run_program
from trueup.bridges.slurm.tables import read_tables
from trueup.bridges.slurm.translation import DEFAULT_KILL_WAIT

# Above any usual MessageTimeout, so that Slurm's own complaint comes first.
_TIMEOUT_SECONDS = 120
_IGNORED = re.compile(r"(?:SQUEUE|SINFO|SCANCEL|SCONTROL|SSTAT)_.*|SLURM_(?:CLUSTERS|BITSTR_LEN)")
# No column holds a user's text. Of a reason, which may, there is just enough to tell `Prolog`.
_JOB_FORMAT = (
    "JobID:|,JobArrayID:|,HetJobID:|,HetJobOffset:|,State:|,RestartCnt:|,Requeue:|,BatchFlag:|,BatchHost:|,"
    "NodeList:|,SubmitTime:|,StartTime:|,EndTime:|,Reason:7"
)
_NODE_FORMAT = "NodeList:|,StateComplete:|,TimeStamp:"


class Config(NamedTuple):
    cluster: str
    controller: str
    time_to_end: int
    """How many seconds Slurm lets a job take to end, its epilog included if that has a limit."""
    privileged: bool
    private: list[str]
    """What PrivateData keeps from other users, of that which a bridge reads."""


class Programs:
    def __init__(self) -> None:
        self._changes: dict[str, str | None] = dict.fromkeys(filter(_IGNORED.fullmatch, os.environ))
        self._changes |= {"SLURM_TIME_FORMAT": "%s", "TZ": "UTC", "LC_ALL": "C"}

    async def run(self, *command: str) -> str:
        """Raises ProgramFailed, which fails one command of trueup's and is no gap in the listings."""
        return (await run_program(command, _TIMEOUT_SECONDS, env=self._changes)).decode(errors="replace")

    async def read(self, *command: str) -> str:
        try:
            return await self.run(*command)
        except ProgramFailed as error:
            raise Gap(str(error)) from None

    async def config(self) -> Config:
        shown = await self.read("scontrol", "show", "config")
        settings = dict(re.findall(r"^(\S+) += *(.*?) *$", shown, re.MULTILINE))
        if not {"ClusterName", "PrivateData", "SlurmUser"} <= settings.keys():
            raise Gap("scontrol show config did not print Slurm's settings")

        def seconds(name: str, default: int) -> int:
            """65534 stands for no limit."""
            number = re.match(r"[0-9]+", settings.get(name, ""))
            return int(number[0]) if number and int(number[0]) < 65534 else default

        epilog = seconds("EpilogTimeout", seconds("PrologEpilogTimeout", 0))
        user = os.geteuid()
        return Config(
            settings["ClusterName"],
            settings.get("SlurmctldHost[0]", ""),
            seconds("KillWait", DEFAULT_KILL_WAIT) + epilog,
            # A token may be another user's.
            "SLURM_JWT" not in os.environ and (user == 0 or settings["SlurmUser"].endswith(f"({user})")),
            [each for each in settings["PrivateData"].split(",") if each in ("jobs", "nodes", "partitions")],
        )

    async def jobs(self, *filters: str) -> list[Fields]:
        """Without --array, squeue would merge a requeued element into its array's record, and lose its id."""
        every = ("--local", "--all", "--array", "--states=all")
        return await self._table("squeue", *every, *filters, f"--Format={_JOB_FORMAT}")

    async def nodes(self, *filters: str) -> list[Fields]:
        return await self._table("sinfo", "--local", "--all", "--Node", *filters, f"--Format={_NODE_FORMAT}")

    async def _table(self, *command: str) -> list[Fields]:
        """All of it or nothing. Only a header shows that a listing is really empty."""
        text = await self.read(*command)
        # An array has a row for each waiting element, and a node one for each partition.
        rows: dict[str, str] = {}
        for line in text.split("\n"):
            rows.setdefault(line.partition("|")[0], line)
        try:
            records = list(read_tables(rows.values()))
        except ValueError:
            records = []
        if not records or not text.endswith("\n"):
            raise Gap(f"{command[0]} did not print a whole table")
        if cause := next((each["unreadable"] for each in records if "unreadable" in each), None):
            raise Gap(f"cannot read what {command[0]} printed: {cause}")
        return records[1:]
