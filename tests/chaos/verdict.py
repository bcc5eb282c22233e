"""What is wrong with all that was published. It knows nothing of the rules."""

from collections import Counter
from fnmatch import fnmatchcase

import orjson

from tests.chaos.traffic import need_of

PAUSE_SECONDS = 1.0


class Verdict:
    def __init__(self, traffic, actions, letters):
        # A command's record has the time at which its worker sent it, by this machine's own clock.
        self._sent = [(record.timestamp / 1000, orjson.loads(record.value)) for record in actions]
        self.wrong = self._counts(traffic.needed)
        self.slowest_stop = 0.0
        """The longest time from a pause to a command that it covers."""
        for pause in traffic.pauses:
            self._check(pause)
        if sorted(letter.value for letter in letters) != sorted(traffic.unreadable):
            self.wrong.append(
                f"{len(letters)} dead letters are not the {len(traffic.unreadable)} bad records"
            )

    def _counts(self, needed):
        commands = [command for _, command in self._sent]
        begun = Counter(need_of(command) for command in commands if command["try"] == 1)
        tries = Counter((command["id"], command["try"]) for command in commands)
        return [
            *(f"{begun[need]} times, not once: {need}" for need in needed if begun[need] != 1),
            *(f"not needed: {need}" for need in set(map(need_of, commands)) - needed),
            *(f"{count} times: try {each[1]} of {each[0]}" for each, count in tries.items() if count > 1),
        ]

    def _check(self, pause):
        for sent, command in self._sent:
            # A record's time is cut to the millisecond.
            during = pause.acknowledged - 0.001 < sent < pause.lifted - 0.001
            if during and fnmatchcase(command.get("job", ""), pause.jobs):
                late, need = sent - pause.acknowledged, need_of(command)
                self.slowest_stop = max(self.slowest_stop, late)
                if late > PAUSE_SECONDS or need not in pause.older:
                    self.wrong.append(f"{late:.3f} s into a pause of {pause.jobs}: {need}")
