"""A story as text for a terminal, and as JSON."""

import shutil
import textwrap
from dataclasses import asdict
from typing import Any

import orjson

from trueup.audit.explain import CommandStory, Step, Story
from trueup.audit.scope import exact_stamp, stamp
from trueup.cli.operating import say
from trueup.cli.output import subject
from trueup.messages import encode, printable

_WIDEST = 118


def story_json(story: Story) -> dict[str, Any]:
    return {
        "type": "story",
        **{name: value for name, value in story.target._asdict().items() if value is not None},
        "steps": [step._asdict() | {"time": exact_stamp(step.time)} for step in story.steps],
        "commands": [
            {
                "command": orjson.loads(encode(told.command)),
                "rule": told.rule,
                "settings": told.settings,
                "tries": [asdict(each) | {"time": exact_stamp(each.time)} for each in told.tries],
                "closed": exact_stamp(told.closed_at),
            }
            for told in story.commands
        ],
        "now": exact_stamp(story.now),
        "outlook": story.outlook,
        "notes": story.notes,
    }


def say_story(story: Story) -> None:
    title = story.target.title
    say(
        f"Command {story.target.command}, for {title}"
        if story.target.command
        else title[0].upper() + title[1:]
    )
    for note in story.notes:
        say_wrapped("  ", note)
    if story.steps:
        say()
        say(f"What happened (# is the offset in {story.steps[0].shard})", "heading")
        _say_steps(story.steps)
    rules_told: set[str] = set()
    for told in story.commands:
        say()
        _say_command(told, rules_told)
    say()
    say(f"How it stands at {stamp(story.now)}", "heading")
    for line in story.outlook:
        say_wrapped("  ", line)


def _say_steps(steps: list[Step]) -> None:
    places = ["" if step.offset is None else f"#{step.offset}" for step in steps]
    width = max(map(len, places))
    for number, (step, place) in enumerate(zip(steps, places, strict=True)):
        lead = f"  {stamp(step.time)}  {place:{width}}  "
        follows = number and step.kind not in ("event", "timer")
        say_wrapped(" " * len(lead) + "- " if follows else lead, f"{step.text}.")


def _say_command(told: CommandStory, rules_told: set[str]) -> None:
    command = told.command
    say(f"{command.action} {subject(command)} [{command.id}]", "heading")
    say_wrapped("  why       ", command.why)
    say_wrapped("  rule      ", command.reason + ("" if told.rule in rules_told else f": {told.rule}"))
    rules_told.add(told.rule)
    if told.settings:
        say_wrapped("  settings  ", ", ".join(f"{name}={value}" for name, value in told.settings.items()))
    for each in told.tries:
        answers = f"answered {'; '.join(each.answers)}" if each.answers else "no answer"
        say_wrapped(f"  try {each.number:<6}", f"{stamp(each.time)}{', by force' * each.force}, {answers}")


def say_wrapped(lead: str, text: str) -> None:
    """Only for a terminal: in a pipe each sentence keeps to one line, for grep."""
    columns = shutil.get_terminal_size((0, 0)).columns
    width = max(40, min(columns, _WIDEST) - len(lead))
    lines = textwrap.wrap(printable(text), width, break_on_hyphens=False) if columns else [text]
    for number, line in enumerate(lines):
        say((" " * len(lead) if number else lead) + line)
