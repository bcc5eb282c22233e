"""The alert rules and the dashboard, in the hands of promtool and of a real Prometheus."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.monitoring.watched import Watched, get
from tests.support.rig import names
from tests.support.servers import Server, free_ports
from tests.support.waiting import eventually

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy" / "monitoring" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}

# Each series has one sample a minute.
HEALTHY = {
    "info{}": "1x300",
    "shards{}": "2x300",
    'shard_ready{shard="cluster-0",role="owner"}': "1x300",
    'shard_ready{shard="events-0",role="owner"}': "1x300",
    'shard_ready{shard="events-0",role="standby"}': "1x300",
    'worker_state{state="ready"}': "1x20 0x4 1x280",
    'worker_state{state="stuck"}': "0x300",
    "lag_seconds{}": "1x20 90 70 1x280",
    "sync_age_seconds{}": "+Inf 5x300",
    'commit_seconds_bucket{le="1"}': "0+99x300",
    'commit_seconds_bucket{le="5"}': "0+100x300",
    'commit_seconds_bucket{le="+Inf"}': "0+100x300",
    'commands_total{action="kill",reason="not_wanted"}': "0+1000x300",
    'commands_total{action="kill",reason="unknown_task"}': "0+2x300",
    'holds_total{hold="shadow"}': "0+9x300",
    'findings_total{kind="held"}': "0+9x300",
    'holds_total{hold="level"}': "0+9x300",
    'holds_total{hold="rejected"}': "0+1x300",
    'findings_total{kind="orphan_ended"}': "0+1x300",
    'hold_in_force{hold="level"}': "1x300",
    "dead_letters_total{}": "7x300",
    'hold_in_force{hold="shadow"}': "1x300",
    'hold_in_force{hold="pause"}': "1x100 0x200",
    'hold_in_force{hold="catching_up"}': "1x3 0x297",
    "hidden_records{}": "3x300",
    "jobs_set_aside{}": "0x300",
    "clock_ahead_seconds{}": "2x300",
    'rules_version{shard="cluster-0"}': "1x100 2x200",
    'rules_version{shard="events-0"}': "1x104 2x196",
}
NO_OWNERS = {name: "_" for name in HEALTHY if "owner" in name}
# The alert, the minute at which it alone fires, and what differs from health.
TROUBLES = [
    ("TrueupDown", 20, {"info{}": "1x10"}),
    ("TrueupDown", 20, {"info{}": "_"}),
    ("TrueupShardWithoutOwner", 10, {'shard_ready{shard="events-0",role="owner"}': "0x20"}),
    ("TrueupShardWithoutOwner", 10, NO_OWNERS),
    ("TrueupWorkerStuck", 10, {'worker_state{state="stuck"}': "0x7 1 0x9"}),
    ("TrueupWorkerNotReady", 20, {'worker_state{state="ready"}': "0x20"}),
    ("TrueupBehind", 10, {"lag_seconds{}": "0+60x20", "lag_records{}": "0+99x20"}),
    ("TrueupSlowCommits", 20, {'commit_seconds_bucket{le="1"}': "0+80x20"}),
    ("TrueupNoSync", 10, {"sync_age_seconds{}": "0+60x20"}),
    ("TrueupNoSync", 10, {"sync_age_seconds{}": "+Inf " * 20}),
    ("TrueupMassUnknown", 10, {'hold_in_force{hold="mass_unknown"}': "1x20"}),
    ("TrueupMassSilence", 10, {'hold_in_force{hold="mass_silence"}': "1x20"}),
    ("TrueupManyKills", 10, {'commands_total{action="kill",reason="unknown_task"}': "0x8 150x9"}),
    ("TrueupKillBudgetSpent", 10, {'holds_total{hold="kill_budget"}': "0x8 1x9"}),
    ("TrueupWaitingForFence", 10, {'holds_total{hold="not_fenced"}': "0x8 1x9"}),
    ("TrueupCommandsStuck", 10, {'findings_total{kind="stuck"}': "0x8 1x9"}),
    ("TrueupDeadLetters", 10, {"dead_letters_total{}": "0x8 1x9"}),
    ("TrueupLeftPaused", 250, {'hold_in_force{hold="pause"}': "1x300"}),
    ("TrueupJobSetAside", 10, {"jobs_set_aside{}": "1x20"}),
    ("TrueupEpochInDoubt", 10, {'hold_in_force{hold="stale_epoch"}': "1x20"}),
    ("TrueupEpochInDoubt", 12, {'findings_total{kind="stale_epoch"}': "0x8 1x9"}),
    ("TrueupCatchingUp", 10, {'hold_in_force{hold="catching_up"}': "1x20"}),
    ("TrueupOpenTransaction", 3, {"lag_seconds{}": "0+60x20", "lag_records{}": "0x20"}),
    ("TrueupClockWrong", 10, {'findings_total{kind="clock_stepped"}': "0x8 1x9"}),
    ("TrueupClockWrong", 10, {"clock_ahead_seconds{}": "86400x20"}),
    ("TrueupSwitchUnfinished", 120, {'rules_version{shard="events-0"}': "1x300"}),
    ("TrueupDisruptionBudgetSpent", 10, {'holds_total{hold="disruption_budget"}': "0x8 1x9"}),
    ("TrueupUnreadableDefinition", 10, {'holds_total{hold="unreadable_definition"}': "0x8 1x9"}),
    ("TrueupFencedNodeAlive", 10, {'findings_total{kind="fenced_node_alive"}': "0x8 1x9"}),
    ("TrueupOrphans", 10, {'findings_total{kind="orphan"}': "0x8 1x9"}),
    ("TrueupGhosts", 10, {'findings_total{kind="ghost"}': "0x8 1x9"}),
    ("TrueupRunningTwice", 10, {'findings_total{kind="duplicate"}': "0x8 1x9"}),
    ("TrueupWitnessOut", 10, {'findings_total{kind="witness_silent"}': "0x8 1x9"}),
    ("TrueupWitnessOut", 10, {'findings_total{kind="witness_blind"}': "0x8 1x9"}),
    ("TrueupOutOfScope", 10, {'holds_total{hold="out_of_scope"}': "0x8 1x9"}),
    ("TrueupAwaitingApproval", 10, {'holds_total{hold="approval"}': "0x8 1x9"}),
    ("TrueupNodeOversteps", 10, {'findings_total{kind="not_its_work"}': "0x8 1x9"}),
    ("TrueupNodeOversteps", 10, {'findings_total{kind="key_refused"}': "0x8 1x9"}),
    ("TrueupNodesUnread", 10, {'holds_total{hold="nodes_unread"}': "0x8 1x9"}),
    ("TrueupLogGap", 10, {'holds_total{hold="log_gap"}': "0x8 1x9"}),
    ("TrueupCommandsStuck", 10, {'findings_total{kind="refused"}': "0x8 1x9"}),
    ("TrueupFindingNeedsALook", 10, {'findings_total{kind="reused_id"}': "0x8 1x9"}),
    ("TrueupFindingNeedsALook", 10, {'findings_total{kind="node_unheard"}': "0x8 1x9"}),
]


def debian_program(name):
    found = shutil.which(name)
    assert found, f"this test needs {name} on PATH: apt-get install prometheus"
    return found


def promtool(*arguments, stdin=""):
    done = subprocess.run(
        [debian_program("promtool"), *arguments], input=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def scenario(series, minute, query, expected):
    inputs = [
        {"series": "trueup_" + name.replace("{", '{prefix="p",'), "values": values.strip()}
        for name, values in series.items()
    ]
    check = {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}
    return {"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_each_alert_fires_on_its_trouble_and_none_in_health(tmp_path):
    tests = [scenario(HEALTHY, 299, 'max_over_time(ALERTS{alertstate="firing"}[5h])', [])]
    for alert, minute, changes in TROUBLES:
        expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
        tests.append(
            scenario(HEALTHY | changes, minute, 'sum by (alertname) (ALERTS{alertstate="firing"})', expected)
        )
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))

    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yaml")
    documented = re.findall(
        r"^\| `(Trueup\w+)` \|", (ROOT / "docs" / "guides" / "monitoring.md").read_text(), re.MULTILINE
    )
    assert set(RULES) == {alert for alert, *_ in TROUBLES} == set(documented)


async def test_every_panel_and_rule_finds_its_series_in_a_real_scrape(rig, tmp_path):
    worker = await Watched.at(await rig.worker())
    await rig.start_tasks(names(3))
    await rig.stop_tasks(names(3))
    await rig.expect_kills(names(3))
    promtool("check", "metrics", stdin=get(f"{worker.url}/metrics").text)

    panels = json.loads(ALERTS.with_name("grafana.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$prefix", rig.connection.prefix).replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    queries += re.findall(r"trueup_\w+(?:\{.*?\})?", " ".join(rule["expr"] for rule in RULES.values()))
    job = {"job_name": "trueup", "static_configs": [{"targets": [worker.url.removeprefix("http://")]}]}
    settings = {"global": {"scrape_interval": "500ms"}, "rule_files": [str(ALERTS)], "scrape_configs": [job]}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    options = [
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=series",
        f"--web.listen-address={address}",
    ]
    prometheus = Server([debian_program("prometheus"), *options], tmp_path / "prometheus.log").start()
    try:
        prometheus.wait_until(lambda: get(f"http://{address}/-/ready").ok)
        for query in queries:
            await eventually(
                lambda query=query: get(f"http://{address}/api/v1/query", query=query).json()["data"][
                    "result"
                ],
                query,
            )
    finally:
        prometheus.kill()
