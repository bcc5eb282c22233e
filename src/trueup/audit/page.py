"""An audit or a report as one HTML file, with no script and nothing to fetch."""

from collections import Counter
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from trueup.audit import chart, report
from trueup.audit.changes import CAVEAT, Comparison, Tally
from trueup.audit.check import Audit
from trueup.audit.history import History, wording
from trueup.audit.history.totals import DriftOverTime, Json
from trueup.audit.scope import stamp
from trueup.messages import printable
from trueup.messages.times import to_millis

MOST_LISTED = 500
_MOST_AFFECTED = 10


def render_report(history: History, report: Json) -> str:
    return _template("report.html").render(
        prefix=history.prefix,
        headline=wording.headline(report),
        caveats=wording.caveats(report),
        sections=wording.sections(report),
        chart=chart.chart(DriftOverTime(history), *history.span() or (None, None)),
    )


def render_page(audit: Audit, history: Json, what_if: tuple[Comparison, list[Tally]] | None = None) -> str:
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
    activity, counts = audit.activity, report.counts_table(audit)
    counts[1] = ("tries of commands", *counts[1][1:])
    return _template("audit.html").render(
        audit=audit,
        headline=wording.headline(history, _sent(audit)),
        verdict=report.verdict(audit),
        span=report.span(audit),
        counts=counts,
        differences=[("time", "what", "where", "record", "detail"), *differences],
        chart=chart.chart(activity, audit.coverage.start, audit.coverage.end),
        reasons=[("action", "reason", "commands", "tries"), *activity.by_reason()],
        jobs=[("job", "kills", "commands", "tries"), *activity.most_affected("job", _MOST_AFFECTED)],
        nodes=[("node", "kills", "commands", "tries"), *activity.most_affected("node", _MOST_AFFECTED)],
        what_if=what_if and report.what_if_table(what_if[1]),
        changes=[("time", "change", "command"), *changes],
        caveat=CAVEAT,
    )


def _sent(audit: Audit) -> str:
    """With the figures of the page's own tables."""
    actions: Counter[str] = Counter()
    tries = 0
    for action, _, commands, its_tries in audit.activity.by_reason():
        actions[action] += commands
        tries += its_tries
    who = "trueup sent" if audit.verdict == "clean" else "The log calls for"
    if not tries:
        return f"{who} no command"
    return f"{who} {wording.by_action(actions)}, in {tries:,} {'try' if tries == 1 else 'tries'}"


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("trueup.audit", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping keeps a name from being markup; this keeps it from reordering or hiding the text around it.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {"most": MOST_LISTED, "size": (chart.WIDTH, chart.HEIGHT)}
    return environment.get_template(name)
