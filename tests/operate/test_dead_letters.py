import base64

import orjson

from tests.operate.site import intent, partition_of, running, status
from tests.support.waiting import eventually


async def letters_from(site, *values, home=None):
    before = len((await site.cli("dead-letters", "--json")).lines)
    await site.send(*(v if isinstance(v, bytes) else orjson.dumps(v) for v in values), home=home)

    async def arrived():
        new = (await site.cli("dead-letters", "--json")).lines[before:]
        return len(new) == len(values) and new

    return await eventually(arrived, "the dead letters")


async def resend(site, letters, *options):
    lines = b"\n".join(each if isinstance(each, bytes) else orjson.dumps(each) for each in letters)
    return await site.cli("dead-letters", "--resend", "-", *options, typed=lines)


async def test_they_are_listed_whole_and_as_text(site):
    binary, hostile = await letters_from(site, b"\xff\xfe\x00", b'{"type":"\x1b[31m')
    assert base64.b64decode(binary["value_base64"]) == b"\xff\xfe\x00"
    assert (hostile["topic"], hostile["offset"]) == (site.topics.cluster, binary["offset"] + 1)
    listed = (await site.cli("dead-letters")).out
    assert f"{site.topics.cluster}-0 at {hostile['offset']}: not JSON" in listed
    assert '{"type":"\\x1b[31m' in listed
    assert (await site.cli("dead-letters", "--since", "2999-01-01")).out == ""


async def test_a_corrected_letter_takes_effect_and_is_sent_only_once(site):
    await site.send(*running("mend", "t"))
    [letter] = await letters_from(site, intent("mend", "t", "stopping", slot="first"))
    uncorrected = await resend(site, [letter])
    assert (uncorrected.status, uncorrected.out) == (1, "0 sent, 1 refused\n")
    assert f"standard input:1: letter {letter['letter']}: still unreadable: intent: slot" in uncorrected.err

    corrected = letter | {"value": letter["value"].replace('"first"', "0")}
    assert (await resend(site, [corrected], "--dry-run")).out == "1 would be sent, 0 refused\n"
    assert await site.commands("mend") == []
    assert await resend(site, [corrected]) == (0, "1 sent, 0 refused\n", "")
    [kill] = await eventually(lambda: site.commands("mend"))
    assert (kill["action"], kill["task"]) == ("kill", "t")
    assert "was sent again at" in (await resend(site, [corrected])).err


async def test_a_letter_does_not_undo_what_came_after_it(site):
    old = [intent("late", "overtaken", "stopping"), intent("late", "alone"), status("late", "listed", "lost")]
    home = site.topics.events, partition_of("late")
    letters = await letters_from(site, *(each | {"attempt": "x"} for each in old), home=home)
    inventory = {"type": "inventory", "node": "n1", "tasks": [{"job": "late", "task": "listed"}]}
    await site.send(*running("late", "overtaken"), inventory | {"partial": True})
    await site.cli("resume")
    corrected = [letter | {"value": event} for letter, event in zip(letters, old, strict=True)]

    told = (await resend(site, corrected, "--json")).lines
    assert [each["result"] for each in told] == ["refused", "sent", "refused"]
    assert "undo a later intent" in told[0]["why"]
    assert "undo a later inventory" in told[2]["why"]
    assert await site.commands("late") == []
    assert (await resend(site, corrected[:1], "--force")).status == 0
    await eventually(lambda: site.commands("late"))


async def test_each_bad_line_is_refused_with_its_cause(site):
    [letter] = await letters_from(site, {"type": "sync", "epoch": "x"})
    lines = {
        "would speak for the present": letter | {"value": {"type": "sync"}},
        "line 1 has the same letter": letter,
        "no such dead letter": letter | {"letter": 10**6},
        "letter is missing": {"type": "sync"},
        "value must be": {"letter": 0},
        "not a JSON object": b"oops",
    }
    told = (await resend(site, lines.values(), "--json", "--force")).lines
    assert [cause in each["why"] for cause, each in zip(lines, told, strict=True)] == [True] * len(lines)
