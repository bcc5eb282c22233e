"""Whose a process is, on made-up tables. The live tests meet cgroup v1; the other layouts are only met here."""

import pytest

from tests.witness.trees import (
    ALLOC,
    FOUR,
    ONE,
    OTHER_ALLOC,
    THREE,
    TWO,
    UID,
    daemon,
    executor,
    groups,
    pids,
    process,
    shim,
)
from trueup.witness.attribution import attribute
from trueup.witness.schedulers import Kubernetes, Nomad, Slurm
from trueup.witness.schedulers.custom import Custom, Marks
from trueup.witness.table import Container, Pod, Table

SLICED = UID.replace("-", "_")
JOB_7 = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"}
NOMAD_TASK = {
    "NOMAD_ALLOC_ID": ALLOC,
    "NOMAD_TASK_NAME": "main",
    "NOMAD_NAMESPACE": "team",
    "NOMAD_JOB_ID": "web",
}
LABELLED = {ONE: Container(f"main-{ALLOC}", {"com.hashicorp.nomad.alloc_id": ALLOC})}
IN_TASK = f"/nomad/{ALLOC}.main"


def custom(**more):
    return Custom(Marks("JOB", "TASK", "TRY"), Marks(), **more)


@pytest.mark.parametrize(
    "path",
    [
        f"/kubepods/besteffort/pod{UID}/{ONE}",
        f"/kubepods/pod{UID}/{ONE}",
        f"/kubepods/burstable/pod{UID}/crio-{ONE}",
        f"/kubepods.slice/kubepods-pod{SLICED}.slice/cri-containerd-{ONE}.scope",
        f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{SLICED}.slice/docker-{ONE}.scope",
        f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{SLICED}.slice/crio-{ONE}.scope/container",
        f"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{SLICED}.slice/cri-containerd-{ONE}.scope",
        f"/system.slice/containerd.service/kubepods-burstable-pod{SLICED}.slice:cri-containerd:{ONE}",
        f"/kubepods/pod{UID}/{ONE}/kubepods/pod{ALLOC}/{TWO}",
    ],
)
def test_a_pods_cgroup(path):
    [found] = groups(Kubernetes(), process(5, cgroup=path), pods={UID: Pod("team", "db-0")})
    assert (found.id, found.evidence) == (ONE, "cgroup")
    assert found.claim == (UID, None, "team", "db-0", False, None, None, ONE, False, None)


@pytest.mark.parametrize(
    "path",
    [
        f"/nomad/{ALLOC}.web.v2",
        f"/nomad/reserve/{ALLOC}.web.v2",
        f"/nomad.slice/{ALLOC}.web.v2.scope",
        f"/nomad.slice/share.slice/{ALLOC}.web.v2.scope",
        f"/nomad.slice/reserve.slice/{ALLOC}.web.v2.scope/inner",
    ],
)
def test_an_allocations_cgroup(path):
    [found] = groups(Nomad(), process(5, cgroup=("/", "/nomad/share", path)))
    assert (found.claim.task, found.claim.part, found.claim.job) == (ALLOC, "web.v2", None)


@pytest.mark.parametrize(
    ("path", "node"),
    [
        ("/slurm/uid_1000/job_7/step_batch", None),
        ("/slurm_gpu_1/uid_0/job_7/step_0/task_3", "gpu_1"),
        ("/slurm/uid_1000/job_7", None),
        ("/system.slice/slurmstepd.scope/job_7/step_0/user/task_0", None),
        ("/system.slice/gpu_1_slurmstepd.scope/job_7/step_batch/user/task_special", "gpu_1"),
    ],
)
def test_a_slurm_jobs_cgroup(path, node):
    [found] = groups(Slurm(), process(5, cgroup=path))
    assert (found.claim.task, found.claim.node, found.claim.attempt) == ("7", node, None)


def test_a_slurm_cgroup_with_an_opaque_name_is_told_by_its_slurmstepd_or_else_its_environment():
    job = "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch"
    stepd = daemon(4, "slurmstepd: [7.batch]", cgroup=f"{job}/slurm")
    liar = process(5, 4, cgroup=f"{job}/user/task_0", **JOB_7 | {"SLURM_JOB_ID": "8"})
    assert pids(groups(Slurm(), stepd, liar)) == [("7", [5])]
    assert pids(groups(Slurm(), liar._replace(environment=JOB_7))) == [("7", [5])]
    mute = attribute(Slurm(), Table([liar._replace(environment={})]))
    assert not mute.members and "tells its job" in mute.errors[0]


@pytest.mark.parametrize(
    ("scheduler", "path"),
    [(Kubernetes, f"/kubepods/pod{UID}/{TWO}"), (Nomad, IN_TASK), (Slurm, "/slurm/uid_0/job_7/step_0")],
)
@pytest.mark.parametrize(
    "outer", [f"/docker/{ONE}", "/user.slice/user-5.slice/user@5.service", "/lxc.payload.a"]
)
def test_a_cluster_inside_a_container_is_not_this_nodes_unless_the_node_is_in_there_too(
    scheduler, path, outer
):
    inner = process(5, cgroup=outer + path)
    assert groups(scheduler(), inner) == []
    assert len(groups(scheduler(), inner, init=f"{outer}/init.scope")) == 1


def test_a_sandbox_is_a_helper_and_a_static_pod_is_local():
    pod = f"/kubepods/pod{'0d' * 16}"
    found = groups(
        Kubernetes(),
        shim(4, ONE, cgroup=pod),
        process(5, 4, "sleep", f"{pod}/{ONE}"),
        process(6, 4, "sleep", f"{pod}/{TWO}"),
        process(7, 1, "pause", f"{pod}/{THREE}"),
        shim(8, FOUR, "moby"),
        process(9, 8, "app", f"{pod}/{FOUR}"),
        process(10, cgroup="/k8s.io/made-with-ctr"),
    )
    assert [(each.id, each.claim.helper) for each in found] == [
        (ONE, True),
        (TWO, False),
        (THREE, True),
        (FOUR, False),
    ]
    assert all(each.claim.local for each in found)


def test_a_daemon_that_was_restarted_from_inside_a_task_is_left_out_with_its_children():
    job = "/slurm/uid_0/job_7/step_batch"
    found = groups(
        Slurm(),
        process(5, cgroup=job),
        daemon(6, "slurmd", cgroup=job, **JOB_7),
        process(7, 6, "healthcheck", job),
        daemon(8, "slurmstepd: [9.batch]", parent=6, cgroup=job),
        process(9, 8, cgroup="/slurm/uid_0/job_9/step_batch"),
    )
    assert pids(found) == [("7", [5]), ("9", [9])]


def test_a_daemon_that_is_the_task_is_seen_and_spared():
    [found] = groups(Nomad(), executor(4), daemon(5, "dockerd", parent=4, cgroup=IN_TASK))
    assert found.spared == {5}
    [found] = groups(Nomad(), executor(4), daemon(5, "nomad", "monitor", parent=4, cgroup=IN_TASK))
    assert not found.spared


def test_the_cgroup_outranks_the_environment():
    forged = process(5, cgroup=f"/nomad/{OTHER_ALLOC}.main", **NOMAD_TASK)
    [found] = groups(Nomad(), forged)
    assert (found.claim.task, found.claim.job) == (OTHER_ALLOC, None)


def test_an_environment_counts_only_on_a_node_without_cgroups_for_tasks():
    escaped = process(5, **JOB_7)
    [found] = groups(Slurm(), escaped, process(6, 5))
    assert (pids([found]), found.evidence, found.claim.attempt) == ([("7", [5, 6])], "environment", 0)
    assert groups(Slurm(), escaped, has_cgroup_tree=True) == []
    assert pids(groups(Slurm(), escaped, process(6, cgroup="/slurm/uid_0/job_8/step_0"))) == [("8", [6])]


@pytest.mark.parametrize(
    ("cgroup", "counts"),
    [
        ("/system.slice/slurmd.service", True),
        ("/system.slice/slurmstepd.scope/system", True),
        ("/started-by-hand", True),
        ("/system.slice/nginx.service", False),
        ("/user.slice/user-0.slice/session-3.scope", False),
        (f"/docker/{ONE}", False),
    ],
)
def test_an_environment_counts_only_where_a_task_is_born(cgroup, counts):
    slurmd = daemon(3, "slurmd", cgroup="/started-by-hand")
    assert len(groups(Slurm(), slurmd, process(5, cgroup=cgroup, **JOB_7), init="/init.scope")) == counts


@pytest.mark.parametrize(
    ("scheduler", "marks"), [(Slurm, JOB_7), (Nomad, NOMAD_TASK), (custom, {"JOB": "j", "TASK": "t"})]
)
def test_a_service_that_a_task_restarted_is_not_that_tasks(scheduler, marks):
    sshd, login = process(5, 1, "sshd", **marks), process(6, 5, "bash", **marks)
    nginx, worker = process(7, 1, "nginx", **marks), process(8, 7, "nginx", **marks)
    assert groups(scheduler(), sshd, login, nginx, worker, services=frozenset({7})) == []
    assert [each.pid for each in groups(scheduler(), sshd, login, nginx, worker)[0].processes] == [7, 8]
    assert groups(scheduler(spared=["nginx"]), sshd, login, nginx, worker) == []


def test_the_witness_and_its_shell_are_not_a_task_by_their_environment():
    table = process(5, **JOB_7), process(6, 5, **JOB_7), process(7, **JOB_7)
    assert pids(groups(Slurm(), *table, witness=6)) == [("7", [7])]


def test_without_cgroups_a_supervisors_descendants_are_its_tasks_whatever_their_environment():
    stepd = daemon(4, "slurmstepd: [7.batch]")
    [found] = groups(Slurm(), stepd, process(5, 4), process(6, 5, **JOB_7 | {"SLURM_JOB_ID": "8"}))
    assert (pids([found]), found.evidence) == ([("7", [5, 6])], "parent")
    assert pids(groups(Nomad(), executor(4), process(5, 4, "sshd"))) == [(ALLOC, [5])]


def test_a_slurmstepd_with_no_process_under_it_is_a_helper_that_is_never_signalled():
    [found] = groups(Slurm(), daemon(4, "slurmstepd: [7.batch]", cgroup="/slurm_n2/uid_0/job_7"))
    assert (found.claim.task, found.claim.node, found.claim.helper, found.spared) == ("7", "n2", True, {4})
    assert groups(Nomad(), executor(4)) == []


def test_a_later_part_of_a_heterogeneous_job_is_its_slurmstepds_and_keeps_its_node():
    [found] = groups(Slurm(), daemon(4, "slurmstepd: [8.0]"), process(5, 4, **JOB_7))
    assert (found.claim.task, found.claim.node, found.claim.attempt) == ("8", JOB_7["SLURMD_NODENAME"], None)


def test_an_epilog_and_the_shell_of_salloc_are_no_job():
    epilog = process(5, **JOB_7, SLURM_SCRIPT_CONTEXT="epilog_slurmd")
    assert groups(Slurm(), epilog, process(6, 5, **JOB_7), process(7, SLURM_JOB_ID="7")) == []


def test_the_extern_steps_sleep_is_a_helper_and_an_adopted_login_is_not():
    extern = "/slurm/uid_0/job_7/step_extern"
    found = groups(
        Slurm(), process(5, 1, "sleep", extern), process(6, 1, "bash", extern), process(7, 6, "sleep", extern)
    )
    assert [(each.claim.helper, len(each.processes)) for each in found] == [(True, 1), (False, 2)]


def test_the_runs_of_a_requeued_job_are_separate_copies_and_its_steps_are_not():
    step, again = "/slurm/uid_0/job_7/step_0", JOB_7 | {"SLURM_RESTART_COUNT": "1"}
    found = groups(
        Slurm(),
        process(5, cgroup=step, **JOB_7),
        daemon(6, "slurmstepd: [7.batch]"),
        process(7, 6, cgroup=step, **again),
        daemon(8, "slurmstepd: [7.0]"),
        process(9, 8, cgroup=step, **again),
        # `srun --jobid` from elsewhere gives no restart count. It must not be killed with the first run.
        daemon(10, "slurmstepd: [7.1]"),
        process(11, 10, cgroup=step, **JOB_7),
    )
    assert sorted((pids([each])[0][1], each.claim.attempt) for each in found) == [
        ([5], 0),
        ([7, 9], 1),
        ([11], 0),
    ]


def test_a_child_that_daemonised_is_no_second_copy_but_what_is_older_than_the_executor_is():
    first = [process(5, 4, cgroup=IN_TASK, **NOMAD_TASK), process(6, 1, cgroup=IN_TASK)]
    [healthy] = groups(Nomad(), executor(4), *first)
    assert (healthy.owned, healthy.claim.job, len(healthy.processes)) == (True, "team/web", 2)

    left = [first[0]._replace(parent=1), first[1]]
    [alone] = groups(Nomad(), *left, earlier=[healthy])
    assert (alone.id, alone.owned) == (healthy.id, None)

    later = [executor(8), process(9, 8, cgroup=IN_TASK), process(10, 5, cgroup=IN_TASK)]
    old, new = groups(Nomad(), *left, *later, earlier=[alone])
    assert (old.id, old.owned, pids([old])) == (healthy.id, False, [(ALLOC, [5, 6, 10])])
    assert (new.id, new.owned, pids([new])) == ("9@9", True, [(ALLOC, [9])])


def test_two_executors_of_one_task_prove_nothing():
    table = executor(4), process(5, 4, cgroup=IN_TASK), executor(6), process(7, 6, cgroup=IN_TASK)
    assert [(each.owned, pids([each])[0][1]) for each in groups(Nomad(), *table)] == [
        (None, [5]),
        (None, [7]),
    ]


def test_a_copy_keeps_its_id_when_its_first_process_ends():
    before = groups(Slurm(), process(5, **JOB_7), process(6, **JOB_7))
    assert groups(Slurm(), process(6, **JOB_7), earlier=before)[0].id == "5@5"
    assert groups(Slurm(), process(6, **JOB_7)._replace(started=99), earlier=before)[0].id == "6@99"


@pytest.mark.parametrize(
    "path", [f"/docker/{ONE}", f"/system.slice/docker-{ONE}.scope", f"/nomad.slice/docker-{ONE}.scope"]
)
def test_dockers_label_outranks_the_environment(path):
    inside = process(5, cgroup=path, **NOMAD_TASK)
    [found] = groups(Nomad(), inside._replace(environment={}), containers=LABELLED)
    assert (found.id, found.claim.task, found.claim.part, found.evidence) == (ONE, ALLOC, "main", "label")
    # A task started this one, and passed its environment on.
    assert groups(Nomad(), inside, containers={ONE: Container("database", {})}) == []
    assert groups(Nomad(), inside, containers={ONE: None}) == []
    [forgotten] = groups(Nomad(), inside, process(6, 5, cgroup=path), has_cgroup_tree=True)
    assert (pids([forgotten]), forgotten.evidence) == ([(ALLOC, [5, 6])], "environment")


def test_nomads_network_container_is_a_helper():
    containers = {ONE: LABELLED[ONE]._replace(name=f"nomad_init_{ALLOC}")}
    assert groups(Nomad(), process(5, cgroup=f"/docker/{ONE}"), containers=containers)[0].claim.helper


def test_named_variables():
    found = groups(
        custom(),
        process(5, JOB="a", TASK="0", TRY="2"),
        process(6, 5),
        process(7, JOB="b", TASK="0", TRY="soon"),
        process(8, JOB="b"),
        process(9, JOB="b", TASK="x" * 5000),
    )
    assert [(each.claim.job, each.claim.attempt, len(each.processes)) for each in found] == [
        ("a", 2, 2),
        ("b", None, 1),
    ]


def test_named_labels():
    scheduler = Custom(Marks(), Marks("app", "instance"))
    containers = {
        ONE: Container("x", {"app": "web", "instance": "web-1"}),
        TWO: Container("y", {"app": "web"}),
    }
    table = process(5, cgroup=f"/docker/{ONE}"), process(6, cgroup=f"/docker/{TWO}")
    assert pids(groups(scheduler, *table, containers=containers)) == [("web-1", [5])]


def test_a_process_that_starts_other_tasks_is_spared():
    launcher, task = groups(custom(), process(5, JOB="deploy", TASK="1"), process(6, 5, JOB="web", TASK="1"))
    assert (launcher.spared, task.spared) == ({5}, set())


def test_within_limits_where_variables_count():
    paths = [
        "/system.slice/runner-1.service",
        "/system.slice/runner-2.service/sub",
        "/system.slice/web.service",
    ]
    table = [process(5 + at, cgroup=path, JOB="j", TASK=str(at)) for at, path in enumerate(paths)]
    assert pids(groups(custom(within=["/system.slice/runner-*.service"]), *table)) == [("0", [5]), ("1", [6])]
