"""Commands and findings as a message in which no name can be a mention, a link or markup."""

import re
import string
from typing import NamedTuple

from trueup.audit.scope import stamp
from trueup.messages import Command, Finding, printable
from trueup.messages.text import clipped
from trueup.messages.times import to_millis

MOST_QUOTED = 5

# PagerDuty's summary, which holds the title too, may have 1,024 characters.
_LONGEST_BODY, _LONGEST_TITLE, _LONGEST_LINE = 850, 120, 400
_TO_FULL_WIDTH = 0xFEE0
# Every service has its own escapes, or none, so the signs are replaced by ones that look like them. Some take a
# full-width @ or # for the real one.
_STAND_INS: dict[int, int | str] = {ord(each): ord(each) + _TO_FULL_WIDTH for each in string.punctuation}
_STAND_INS |= {ord("."): "\N{ONE DOT LEADER}"}
_STAND_INS |= dict.fromkeys(map(ord, "@\N{FULLWIDTH COMMERCIAL AT}"), "(at)")
_STAND_INS |= dict.fromkeys(map(ord, "#\N{FULLWIDTH NUMBER SIGN}"), "\N{VIEWDATA SQUARE}")
_HARMLESS = re.compile(r"""[,;'"()%-]|(?<=\S)/|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$)|(?<=\d)[.:](?=\d)""")


class News(NamedTuple):
    time: int
    label: str
    """What a digest counts it as."""
    line: str


class Message(NamedTuple):
    id: str
    title: str
    body: str


def inert(text: str) -> str:
    text = printable(text)
    harmless = {match.start() for match in _HARMLESS.finditer(text)}
    return "".join(c if at in harmless else c.translate(_STAND_INS) for at, c in enumerate(text))


def news_of(output: Command | Finding) -> News:
    if isinstance(output, Command):
        label, command = f"{output.action} ({output.reason})", output.id
    else:
        held = f"{output.action or 'a step'} held by {output.by}"
        label, command = held if output.by else output.kind, output.command or ""
    names = {
        "job": output.job,
        "task": output.task,
        "slot": output.slot,
        "node": output.node,
        "command": command,
    }
    about = ", ".join(
        f"{what} {clipped(str(name), 80)}" for what, name in names.items() if name not in (None, "")
    )
    return News(to_millis(output.time), label, f"{about}: {output.why}" if about else output.why)


def message_of(
    message_id: str, prefix: str, counts: dict[str, int], span: tuple[int, int], first: list[News]
) -> Message:
    """`counts` has the commonest label first, and `first` a few of the news."""
    total = sum(counts.values())
    if total == 1:
        [news] = first
        title, body = news.label, clipped(inert(f"At {stamp(news.time)}, {news.line}"), _LONGEST_BODY)
    else:
        title = f"{total:,} commands and findings"
        sums = ", ".join(f"{count:,} {label}" for label, count in counts.items())
        lines = [clipped(inert(f"From {stamp(span[0])} to {stamp(span[1])}: {sums}."), _LONGEST_LINE)]
        for news in first:
            line = clipped(inert(f"{news.label}, {news.line}"), _LONGEST_LINE)
            if sum(map(len, lines)) + len(line) < _LONGEST_BODY - 45:
                lines.append(line)
        if left := total - len(lines) + 1:
            lines.append(f"And {left:,} more: see trueup tail.")
        body = "\n".join(lines)
    title = clipped(inert(f"{clipped(prefix, 60)}: {title}"), _LONGEST_TITLE)
    return Message(message_id, title, f"{body}\nMessage {message_id}")
