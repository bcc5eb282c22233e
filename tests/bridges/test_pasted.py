"""Records as people save and paste them give the result of the clean ones."""

import json
import textwrap

import pytest
import yaml

from tests.bridges import test_nomad as nomad
from tests.bridges.replays import SECRET, Replayed, write
from tests.bridges.test_kubernetes import node, pod

POD, NODE = pod(5, 10, grace=30), node(1, 0)
LIST = {"kind": "List", "items": [POD, NODE]}
YAML = yaml.safe_dump(POD)


def pretty(value):
    return json.dumps(value, indent=4)


FORMS = {
    "YAML": YAML,
    "YAML without quotes": YAML.replace("'", ""),
    "a YAML list": yaml.safe_dump(LIST),
    "several documents": yaml.safe_dump_all([NODE, POD], explicit_start=True),
    "a list item": yaml.safe_dump([POD]),
    "an indented list item": textwrap.indent(yaml.safe_dump([POD]), "  "),
    "a comment and an elision": YAML.replace("spec:\n", "# 100% > all\nspec:\n  ...\n"),
    "a prompt": f"$ kubectl get pod web-0 -o yaml\n{YAML}$ ",
    "a prompt of two lines": f"me@box:~/x$ k get pod \\\n  -o yaml\n{YAML}",
    "root's prompts": f"[root@box ~]# k get no -o json\n{pretty(NODE)}\n[root@box ~]# k get po -o yaml\n{YAML}",
    "PowerShell": f"PS C:\\> kubectl get po -o json\n{pretty(LIST)}\n".replace("\n", "\r\n"),
    "from a web page": YAML.replace(" ", "\xa0"),
    "a code block": f"```yaml\n{YAML}```\n",
    "an indented paste": textwrap.indent(f"% kubectl get po -o yaml\n{YAML}", "    "),
    "a JSON array": pretty([NODE, POD]),
    "a JSON list item": textwrap.indent(pretty(POD) + ",", " " * 8),
    "a JSON list item from its first brace": textwrap.indent(pretty(POD) + ",", " " * 8).lstrip(),
    "an item with no kind": json.dumps({name: value for name, value in POD.items() if name != "kind"}),
    "objects on one line": json.dumps(NODE) + json.dumps(POD),
}


def replayed(tmp_path, text, system="kubernetes"):
    (tmp_path / "pasted").write_text(text, newline="")
    return Replayed(system, [tmp_path / "pasted"], run_on=200)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_result(tmp_path, form):
    result = replayed(tmp_path, FORMS[form])
    assert (result.commands, result.complaints) == ([("kill", "not_wanted", "web-0/a")], [])
    assert result.seconds_until("kill") == 10 + 30 + 120


def test_trimmed_and_older_records(tmp_path):
    assert replayed(tmp_path, YAML.replace("  uid: a\n", "")).commands == [("kill", "not_wanted", "web-0")]
    old = nomad.allocation("old", "stop", "running", 10)[1]
    old["TaskStates"] = {"main": {"State": "running", "Events": [{"Time": old.pop("ModifyTime")}]}}
    assert replayed(tmp_path, pretty([old]), "nomad").seconds_until("kill") == 10 + 10 + 120


def test_a_broken_document_is_named_by_its_line_and_costs_no_other(tmp_path):
    result = replayed(tmp_path, f'$ cat\nkind: Pod\ntoken: "{SECRET}" x\n---\n{YAML}')
    [complaint] = result.complaints
    assert ":3: neither JSON nor YAML" in complaint
    assert len(result.commands) == 1
    result = replayed(tmp_path, f'"cut": 1}}\n{json.dumps(POD)}\n{pretty([NODE, 7])}')
    assert [complaint.split(":")[1] for complaint in result.complaints] == ["1", "3, item 2"]
    assert len(result.commands) == 1


@pytest.mark.parametrize("lines", [3, 300])
@pytest.mark.parametrize(
    ("system", "hint"), [("nomad", "of kubernetes"), ("mesos", "of kubernetes"), (None, "give --from")]
)
def test_a_file_of_the_wrong_kind_gets_one_message(tmp_path, lines, system, hint):
    [complaint] = Replayed(
        system, [write(tmp_path / "pods", [{"type": "ADDED", "object": POD}] * lines)]
    ).complaints
    assert "pods:1: " in complaint and hint in complaint


async def test_replay_and_explain_read_them_too(trueup):
    paste, options = FORMS["a prompt"], ("--from", "kubernetes", "--run-on", "3m", "-")
    replay = trueup.start("replay", *options, stdin=paste)
    explain = trueup.start("explain", "web-0/a", *options, stdin=paste)
    unsynced = trueup.start("replay", "--run-on", "3m", "-", stdin='{"type": "heartbeat", "node": "n1"}')
    assert [await process.wait() for process in (replay, explain, unsynced)] == [0, 0, 0]
    assert replay.stderr.startswith("Read 1 pod, no nodes.\nCould not check the node of 1 pod")
    assert "no sync" not in replay.stderr
    assert "kill" in explain.stdout and "not_wanted" in explain.stdout
    assert unsynced.stderr.startswith("Read 1 event.\n--run-on had no sync to continue")
