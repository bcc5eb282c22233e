"""Commands that have one subcommand for each bridge, and the flags that they share."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from trueup.bridges.registry import bridge_names, load_bridge
from trueup.cli.durations import duration
from trueup.cli.suggesting import SuggestingGroup
from trueup.errors import TrueupError

if TYPE_CHECKING:
    from trueup.bridges.sdk import Bridge


def patience_option(kind: "type[Bridge]") -> Callable[[Any], Any]:
    from trueup.messages.times import format_duration

    return click.option(
        "--patience",
        metavar="DURATION",
        default=format_duration(round(kind.default_patience * 1000)),
        show_default=True,
        callback=duration,
        help="How long the scheduler has to put a thing right by itself.",
    )


class BridgeGroup(SuggestingGroup):
    """`build` gives a bridge's subcommand, or None. Its callback gets `bridge`, made from that bridge's options."""

    def __init__(
        self, name: str, build: Callable[[str, "type[Bridge]"], click.Command | None], **more: Any
    ) -> None:
        super().__init__(name, subcommand_metavar="SYSTEM [ARGS]...", **more)
        self._build = build

    def list_commands(self, ctx: click.Context) -> list[str]:
        return bridge_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in bridge_names():
            return None
        try:
            kind = load_bridge(cmd_name)
        except TrueupError as error:
            return _broken(cmd_name, error)
        if (command := self._build(cmd_name, kind)) is None or (run := command.callback) is None:
            return None

        def callback(**given: Any) -> Any:
            own = {option.name: given.pop(option.name) for option in kind.options if option.name}
            return run(bridge=kind(**own), **given)

        command.callback, command.params = callback, [*kind.options, *command.params]
        command.help = inspect.cleandoc(kind.__doc__ or "") + "\n\n" + inspect.cleandoc(command.help or "")
        return command


def _broken(name: str, error: TrueupError) -> click.Command:
    """One broken package must not take the help for the others with it."""

    def fail() -> None:
        raise error

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, settings, fail, help=str(error), short_help="It cannot be loaded.")
