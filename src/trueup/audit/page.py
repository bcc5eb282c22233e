"""An audit as one HTML file, with no script and nothing to fetch."""

from importlib.resources import files
from itertools import islice

from jinja2 import Environment, StrictUndefined

from trueup.audit import chart, report
from trueup.audit.changes import CAVEAT, Comparison, Tally
from trueup.audit.check import Audit
from trueup.audit.scope import stamp
from trueup.messages import printable
from trueup.messages.times import to_millis

MOST_LISTED = 500
_MOST_AFFECTED = 10


def render_page(audit: Audit, what_if: tuple[Comparison, list[Tally]] | None = None) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping keeps a name from being markup; this keeps it from reordering or hiding the text around it.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    differences = [
        (
            stamp(each.time),
            f"{each.result} {each.kind}",
            report.place(each),
            report.subject(each),
            each.detail,
        )
        for each in islice(audit.matcher.differences(), MOST_LISTED + 1)
    ]
    changes = [
        (stamp(to_millis(each.command.time)), *report.change_words(each))
        for each in islice(what_if[0].changes() if what_if else (), MOST_LISTED + 1)
    ]
    activity = audit.activity
    return template.render(
        audit=audit,
        verdict=report.verdict(audit),
        span=report.span(audit),
        counts=report.counts_table(audit),
        differences=[("time", "what", "where", "record", "detail"), *differences],
        chart=chart.chart(activity, audit.coverage.start, audit.coverage.end),
        size=(chart.WIDTH, chart.HEIGHT),
        reasons=[("action", "reason", "commands"), *activity.by_reason()],
        jobs=[("job", "kills", "commands"), *activity.most_affected("job", _MOST_AFFECTED)],
        nodes=[("node", "kills", "commands"), *activity.most_affected("node", _MOST_AFFECTED)],
        what_if=what_if and report.what_if_table(what_if[1]),
        changes=[("time", "change", "command"), *changes],
        caveat=CAVEAT,
        most=MOST_LISTED,
    )
