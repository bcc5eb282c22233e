"""Suggestions for a mistyped command."""

import difflib

import click


class SuggestingGroup(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed, names = args[0], self.list_commands(ctx)
        if typed not in names and not typed.startswith("-") and not ctx.resilient_parsing:
            begun = [name for name in names if len(typed) > 1 and name.startswith(typed.lower())]
            if near := begun or difflib.get_close_matches(typed.lower(), names, n=2, cutoff=0.7):
                ctx.fail(f"No such command {typed!r}. Did you mean {' or '.join(near)}?")
        return super().resolve_command(ctx, args)
