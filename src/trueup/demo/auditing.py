"""The demo's last step: an audit of its own run, while its worker is still running."""

import asyncio

import click

from trueup.audit import report
from trueup.audit.check import audit
from trueup.audit.live import open_topics
from trueup.audit.scope import Scope
from trueup.audit.scratch import scratch_database
from trueup.demo.cluster import Failed
from trueup.demo.scene import say
from trueup.kafka.connection import Connection


async def audit_itself(connection: Connection) -> None:
    click.secho(
        "\nThe audit: `trueup audit` replays the log and compares it with what was published", bold=True
    )
    say("ok", await asyncio.to_thread(_audit, connection), "green")


def _audit(connection: Connection) -> str:
    with scratch_database() as database, open_topics(connection) as evidence:
        result = audit(evidence, Scope(), database)
        if result.verdict != "clean":
            faults = [f"{d.result} {d.kind} at {report.place(d)}" for d in result.matcher.differences()]
            raise Failed(f"the audit is not clean: {'; '.join([*result.coverage.gaps, *faults][:5])}")
    matched = [f"{counts['matched']:,} {kind}s" for kind, counts in result.matcher.counts.items()]
    return f"{matched[0]}, {matched[1]} and {matched[2]} match; none is missing, unexpected or altered"
