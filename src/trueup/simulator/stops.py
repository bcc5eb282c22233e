"""What the pauses and policies that Kafka has acknowledged forbid."""

from fnmatch import fnmatchcase

from trueup.messages import Command, JobSettings, Pause, Policy


class Stops:
    def __init__(self) -> None:
        self._pauses: list[Pause] = []
        self._policy = Policy()

    def note(self, control: Pause | Policy) -> None:
        if isinstance(control, Pause):
            self._pauses.append(control)
        else:
            self._policy = control

    def covering(self, command: Command) -> str | None:
        """The stop that covers the command, in words."""
        pause = next((each for each in reversed(self._pauses) if _names(each.jobs, command)), None)
        if pause is not None and pause.paused:
            return f"the pause of {pause.jobs}"
        scopes: dict[str, JobSettings] = {"*": self._policy, **(self._policy.jobs or {})}
        for glob, settings in scopes.items():
            if (settings.shadow or command.reason in (settings.shadow_reasons or ())) and _names(
                glob, command
            ):
                return f"the shadow of {glob}"
        return None


def _names(glob: str, command: Command) -> bool:
    return glob == "*" or (command.job is not None and fnmatchcase(command.job, glob))
