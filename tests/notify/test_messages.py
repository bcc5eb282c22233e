"""What is chosen, and what a service is sent."""

import re
import sys

import pytest
from apprise.plugins import pagerduty, slack
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.audit.conftest import cli  # noqa: F401
from tests.support.commands import command
from trueup.messages import Finding
from trueup.operate.notify.choosing import Choice
from trueup.operate.notify.receivers import Receiver
from trueup.operate.notify.wording import inert, message_of, news_of

NAMES = [
    "<!channel>",
    "@here",
    "<@U1>",
    "<http://a.example|x>",
    "*b*",
    "_i_",
    "`c`",
    "~s~",
    "[a](b)",
    ":fire:",
]
NAMES += [
    "&lt;!here&gt;",
    "<b>x</b>",
    "www.a.example",
    "#general",
    "a\n# b",
    "||x||",
    "\u202e",
    "https://a.example",
]


def finding(kind, **fields):
    return Finding(kind=kind, time="2026-01-01T00:00:00Z", why="because", **fields)


def message(*names):
    news = [news_of(command("kill", job=name, task=name, node=name, why=name)) for name in names]
    return message_of("0123", "trueup", {news[0].label: len(news)}, (0, 0), news[:5])


@given(st.lists(st.sampled_from([*NAMES, " ", "a", "1", "_"]) | st.text(max_size=3), min_size=1).map("".join))
def test_no_name_is_markup_a_link_or_a_mention(name):
    body = message(name).body
    tokens = MarkdownIt().enable("strikethrough").parse(body)
    assert [each.type for each in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert {each.type for each in tokens[1].children} <= {"text", "softbreak", "hardbreak"}
    assert not re.search(r"[@<>&#|*`\[\u202e]|://|:[a-z]+:|\.[a-z]", body)


def test_ordinary_names_stay_as_they_are():
    text = "etl/nightly load_7-b on n3 (unknown_task): for 1.5s, at 05:09:54Z."
    assert inert(text) == text


def test_slack_is_sent_the_text_with_no_markup_put_back(hook, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", f"http://{hook.address}")
    sent = message("".join(NAMES[:4]), "".join(NAMES[10:12]))
    assert Receiver(1, "slack://T1/B1/hunter2").send(sent) is None
    [attachment] = hook.taken[0]["attachments"]
    assert (attachment["title"], attachment["text"]) == sent[1:]


def test_pagerduty_gets_a_key_against_repeats_and_a_summary_within_its_limit(hook, monkeypatch):
    for region in pagerduty.PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, f"http://{hook.address}")
    for names in (["@" * 250], ["@" * 250] * 9, ["a" * 30] * 9):
        assert Receiver(1, "pagerduty://key@apikey").send(message(*names)) is None
    assert [each["dedup_key"] for each in hook.taken] == ["0123"] * 3
    assert all(300 < len(each["payload"]["summary"]) <= 1024 for each in hook.taken)


@pytest.mark.parametrize("status", [302, 404, 500])
def test_only_a_success_is_a_delivery(hook, status):
    hook.status = status
    assert Receiver(1, hook.url).send(message("a")) == f"it answered with HTTP status {status}"


def test_what_is_chosen():
    outputs = {
        "kill": command("kill", job="web", reason="zombie"),
        "retry": command("kill", job="web", reason="zombie", try_=2),
        "requeue": command("requeue", job="db", reason="lost"),
        "probe": command("probe", node="n1", reason="inventory"),
        "stuck": finding("stuck", job="db"),
        "shadow": finding("held", by="shadow", job="web"),
        "mass": finding("held", by="mass_unknown", job="web"),
        "later": finding("from_a_later_release"),
    }

    def chosen(*choice):
        return " ".join(name for name, output in outputs.items() if Choice.read(*choice).has(output))

    assert chosen("kill", "unusual", None) == "kill stuck mass later"
    assert chosen("lost, probe", "shadow", None) == "requeue probe shadow"
    assert chosen("all", "none", None) == "kill requeue"
    assert chosen("all", "all", "w*") == "kill shadow mass"


@pytest.mark.parametrize(
    "before",
    [
        ["--urls"],
        ["--commands"],
        ["--since"],
        ["--max-wait"],
        ["--job"],
        ["--name"],
        ["-F"],
        ["--log-format"],
    ],
)
def test_an_error_never_quotes_a_url(cli, hook, before):  # noqa: F811
    code, out, err = cli("notify", "--test", *before, hook.url)
    assert code == 2
    assert "hunter2" not in out + err


@pytest.mark.parametrize("url", ["nothing://hunter2", "slack://hunter2"])
async def test_a_wrong_url_is_named_by_its_number(trueup, hook, url):
    wrong = await trueup.run("notify", "--test", hook.url, url)
    assert (wrong.returncode, hook.taken) == (2, [])
    assert "URL 2 is not one" in wrong.stderr
    assert "hunter2" not in wrong.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_test_message_to_the_urls_in_a_file(cli, hooks, tmp_path, encoding):  # noqa: F811
    hooks[1].status = 403
    (tmp_path / "urls").write_text(f"# ours\r\n{hooks[0].url} \r\n\r\n{hooks[1].url}", encoding)
    code, out, _ = cli("notify", "--test", "--urls", "urls")
    assert (code, out) == (1, "URL 1 (JSON): delivered\nURL 2 (JSON): it answered with HTTP status 403\n")
    assert hooks[0].taken[0]["title"] == "trueup: a test"


def test_without_apprise_it_says_what_to_install(cli, hook, monkeypatch):  # noqa: F811
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "trueup[notify]" in cli("notify", "--test", hook.url)[2]


def test_a_wait_for_approval_is_told_with_its_id_and_what_an_operator_chose_is_not():
    choice = Choice.read("kill", "unusual", None)
    holds = "approval", "level", "rejected", "pause", "log_gap"
    held = [finding("held", by=by, action="kill", job="web", command="0123456789abcdef") for by in holds]
    [told] = map(news_of, filter(choice.has, held))
    assert (told.label, told.line) == ("kill held by approval", "job web, command 0123456789abcdef: because")
