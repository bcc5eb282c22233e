"""What `audit`, `export`, `explain` and `replay` share: opening the log, progress, and printing results."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from trueup.audit import report
from trueup.audit.changes import CAVEAT, Comparison, Tally
from trueup.audit.evidence import Evidence, Manifest, Raw
from trueup.audit.export import is_export, open_export
from trueup.audit.scope import Scope, read_scope, stamp
from trueup.audit.side_by_side import Spread
from trueup.cli.operating import note, say, say_json
from trueup.cli.options import Settings
from trueup.cli.output import progress_bar, say_table
from trueup.errors import TrueupError
from trueup.gc_tuning import collect_seldom
from trueup.messages.times import to_millis


def scope_now(since: str | None, until: str | None, job: str | None = None) -> Scope:
    return read_scope(since, until, job, int(time.time() * 1000))


def sole_export(files: tuple[str, ...]) -> str | None:
    """The export among these files, if there is one."""
    export = next(filter(is_export, files), None)
    if export is not None and len(files) > 1:
        raise TrueupError(f"{export} is an export, which is a whole log: give it alone")
    return export


@dataclass
class Opened:
    manifest: Manifest
    source: Callable[[str], Iterator[Raw]]
    spread: Spread | None

    def read(self, section: str) -> Iterator[Raw]:
        return self.source(section)


@contextmanager
def opened(export: str | None, settings: Settings, scope: Scope, replays: int = 1) -> Iterator[Opened]:
    """The export or else the topics, with progress on standard error until the block ends."""
    with ExitStack() as stack:
        evidence: Evidence
        reopen = None
        if export is None:
            from trueup.audit.live import open_topics
            from trueup.client.service import hide_kafka_logs

            hide_kafka_logs()
            topics = stack.enter_context(open_topics(settings.connection(), scope.since, scope.until, note))
            evidence, reopen = topics, topics.reopener()
        else:
            evidence = stack.enter_context(open_export(export))
        manifest = evidence.manifest
        total = manifest.size() + (replays - 1) * manifest.input_size()
        bar = stack.enter_context(progress_bar(f"{total:,} records", total))

        def read(section: str) -> Iterator[Raw]:
            for raw in evidence.read(section):
                # `explain` may read a section more than once.
                bar.update(bar.n < total)
                yield raw

        collect_seldom()
        yield Opened(manifest, read, Spread(reopen, bar.update) if reopen else None)


def check_directory(page: Path | None) -> None:
    """Before the replay, which may take long."""
    if page and not page.absolute().parent.is_dir():
        raise TrueupError(f"cannot write {page}: there is no directory {page.parent}")


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise TrueupError(f"cannot write {path}: {error.strerror}") from None


def say_what_if(
    comparison: Comparison, tallies: list[Tally], as_json: bool, other: str = "the other policy"
) -> None:
    if as_json:
        for change in comparison.changes():
            say_json(report.change_json(change))
        say_json(report.what_if_json(tallies))
        return
    say(f"Under {other}:")
    for change in comparison.changes():
        how, which = report.change_words(change)
        say(f"{stamp(to_millis(change.command.time))}  {how}: {which}")
    if not any(each.added or each.dropped or each.moved for each in tallies):
        say("No command is added, dropped or moved.")
    if tallies:
        say()
        say_table(report.what_if_table(tallies))
    say()
    say(CAVEAT)
