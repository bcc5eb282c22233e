"""The `trueup` program."""

import importlib
import logging
import os
import sys

import click

from trueup import compiled
from trueup.cli.json_logs import logging_as_json
from trueup.cli.suggesting import SuggestingGroup
from trueup.errors import TrueupError

# Each command names a module of this package that defines `command`. Help lists them in this order.
GROUPS = {
    "Try it": ["demo", "check", "simulate"],
    "Run it": ["run", "broker"],
    "Connect a cluster": ["bridge", "witness", "agent", "dispatch", "send", "keys"],
    "See what is happening": ["status", "dashboard", "notify", "tail", "dead-letters"],
    "Steer it": ["pause", "resume", "enforce", "approve", "policy", "fence", "reset"],
    "Look back": ["report", "explain", "audit", "replay", "export"],
}
COMMANDS = [name for names in GROUPS.values() for name in names]

_INTERRUPTED = 130


class _LazyCommands(SuggestingGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"trueup.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for heading, names in GROUPS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(click.style(heading, bold=True)):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(80)) for name, each in commands.items()]
                )


def _say_version(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted and not context.resilient_parsing:
        from importlib.metadata import version

        why = compiled.why_plain()
        click.echo(f"trueup, version {version('trueup')}")
        click.echo(f"The core is plain Python, since {why}." if why else "The core is compiled.")
        context.exit()


@click.group(
    cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_say_version,
    help="Show the version and which core runs, and exit.",
)
def program() -> None:
    """Keep a cluster true to what its scheduler wants. Start with `trueup demo`."""


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%X")
    logging.getLogger("trueup").setLevel(logging.INFO)
    try:
        # Left to itself, click colours only what goes to a terminal.
        color = False if os.environ.get("NO_COLOR") else None
        status = program.main(prog_name="trueup", standalone_mode=False, color=color)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        status = _fail(error.format_message() + hint, 2)
    except click.ClickException as error:
        status = _fail(error.format_message(), error.exit_code)
    except TrueupError as error:
        status = _fail(str(error), 2)
    except (click.Abort, KeyboardInterrupt):
        status = _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    sys.exit(status if isinstance(status, int) else 0)


def _fail(cause: str, status: int) -> int:
    from trueup.messages.text import printable

    if logging_as_json():
        logging.getLogger("trueup").error("%s", cause)
    else:
        click.echo(f"trueup: {printable(cause)}", err=True)
    return status
