"""`trueup notify`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from trueup.cli.durations import duration
from trueup.cli.options import Settings, kafka_options
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.operate.notify.receivers import Receiver

_URLS_VARIABLE = "TRUEUP_NOTIFY_URLS"


@contextmanager
def _hiding_urls() -> Iterator[None]:
    """An error quotes what it was given, and a URL may have been given to any flag by mistake."""

    def hidden(text: str) -> str:
        return re.sub(r"\w+:/\S+", "(a URL)", text)

    try:
        yield
    except click.UsageError as error:
        raise click.UsageError(hidden(error.format_message()), error.ctx) from None
    except TrueupError as error:
        raise TrueupError(hidden(str(error))) from None


class _Discreet(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _hiding_urls():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _hiding_urls():
            return super().invoke(ctx)


@click.command("notify", cls=_Discreet, short_help="Tell Slack, PagerDuty or a webhook what happens.")
@click.argument("urls", metavar="[URL]...", nargs=-1)
@click.option("--urls", "urls_file", metavar="FILE", help="A URL on each line, where `ps` cannot show it.")
@click.option(
    "--commands",
    metavar="NAME,...",
    default="kill",
    show_default=True,
    help="Actions or reasons; or all, or none.",
)
@click.option(
    "--findings",
    metavar="NAME,...",
    default="unusual",
    show_default=True,
    help="Kinds or holds; or unusual, all, or none.",
)
@click.option("--job", metavar="GLOB", help="Only of these jobs.")
@click.option(
    "--quiet-for",
    metavar="DURATION",
    default="10s",
    show_default=True,
    callback=duration,
    help="Send once nothing new has come for this long.",
)
@click.option(
    "--max-wait",
    metavar="DURATION",
    default="2m",
    show_default=True,
    callback=duration,
    help="Send after this long, even if a storm goes on.",
)
@click.option("--since", metavar="WHEN", help="Where the first run begins, such as 2h.  [default: now]")
@click.option(
    "--name", metavar="NAME", default="default", help="Tells apart several that use one --data-dir."
)
@click.option("-e", "--exit", "once", is_flag=True, help="Tell of what has happened so far, and exit.")
@click.option("--test", is_flag=True, help="Only send a test message. It needs no Kafka.")
@kafka_options
def command(
    urls: tuple[str, ...],
    urls_file: str | None,
    commands: str,
    findings: str,
    job: str | None,
    quiet_for: float,
    max_wait: float,
    since: str | None,
    name: str,
    once: bool,
    test: bool,
    settings: Settings,
) -> int:
    """Tell each URL of chosen commands and findings. A storm becomes one digest, and a restart goes on from
    where the last run stopped.

    A URL is one of Apprise's, such as slack://A/B/C, pagerduty://KEY@APIKEY or jsons://HOST/PATH. It may also
    be in $TRUEUP_NOTIFY_URLS.
    """
    import asyncio

    from trueup.cli.audit_io import scope_now
    from trueup.client.service import hide_kafka_logs
    from trueup.operate.notify.choosing import Choice
    from trueup.operate.notify.outbox import open_outbox
    from trueup.operate.notify.service import Notifier

    if not re.fullmatch(r"[\w-]{1,40}", name):
        raise click.UsageError("--name must be up to 40 letters, digits, '_' and '-'.")
    if job is not None and "://" in job:
        raise click.UsageError("--job takes a glob, and was given a URL.")
    choice, start = Choice.read(commands, findings, job), scope_now(since, None).since
    receivers = _receivers(urls, urls_file)
    if test:
        return _test(receivers, settings.prefix)
    hide_kafka_logs()
    connection = settings.connection()
    with open_outbox(
        settings.data_dir / "notify" / f"{connection.prefix}.{name}.db", connection.prefix
    ) as outbox:
        outbox.serve([each.key for each in receivers], str(choice))
        notifier = Notifier(connection, outbox, receivers, choice, start, quiet_for, max_wait)
        return 0 if asyncio.run(notifier.run_once() if once else notifier.run()) else 1


def _receivers(given: tuple[str, ...], file: str | None) -> list["Receiver"]:
    from trueup.files.opening import read_text
    from trueup.operate.notify.receivers import Receiver

    lines = [line.strip() for line in read_text(file).splitlines()] if file else []
    urls = [*given, *(line for line in lines if line and not line.startswith("#"))]
    if not (given or file):
        urls = os.environ.get(_URLS_VARIABLE, "").split()
    if not urls:
        raise click.UsageError(f"Give a URL: as an argument, with --urls FILE, or in {_URLS_VARIABLE}.")
    return [Receiver(number, url) for number, url in enumerate(dict.fromkeys(urls), 1)]


def _test(receivers: list["Receiver"], prefix: str) -> int:
    import secrets

    from trueup.cli.operating import say
    from trueup.operate.notify.wording import Message, inert

    message = Message(secrets.token_hex(8), inert(f"{prefix}: a test"), "trueup notify can reach you here.")
    troubles = [receiver.send(message) for receiver in receivers]
    for receiver, trouble in zip(receivers, troubles, strict=True):
        say(f"{receiver.name}: {trouble or 'delivered'}", "bad" if trouble else "good")
    return 1 if any(troubles) else 0
