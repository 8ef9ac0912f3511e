"""What goes wrong between a worker and its cluster, and on the cluster."""

import time

import pytest

from jobledger import JobSpec
from jobledger.adapters.executors.kubernetes import complaints
from tests.adapters.executors.kubernetes.kubelet import now
from tests.adapters.executors.kubernetes.operators import condition
from tests.adapters.executors.kubernetes.waiting import end, text
from tests.adapters.executors.probe import Probe

pytestmark = pytest.mark.xdist_group("kubernetes")


def live(ledger, job):
    return b"".join(ledger.port.live_output(job.id, 1, "stdout", 0)).decode()


def test_a_lost_answer_makes_one_object(ledger, relay, site, cluster, workdir):
    relay.answers_to_lose, probe = 2, Probe(workdir)
    site()
    job = end(ledger, command=probe.mark, inherit_env="PATH")
    relay.answers_to_lose = 1
    other = end(ledger, command=probe.mark)
    assert (job.state, other.state, job.attempt, other.attempt) == ("succeeded", "succeeded", 1, 1)
    assert len(cluster.workloads) == len(probe.runs()) == 2
    assert len(relay.seen("POST", " 201")) == 3 and relay.seen("POST", " 409")


def test_a_log_is_live_in_order_and_whole_through_many_breaks(
    ledger, relay, site, workdir, eventually
):
    site()
    probe = Probe(workdir)
    lines = "for i in $(seq 80); do echo $i; echo same; echo same; sleep 0.05; done"
    job = ledger.submit(JobSpec(command=f"{lines}; {probe.wait}; printf torn", site="k8s"))
    wanted = "".join(f"{n}\nsame\nsame\n" for n in range(1, 81))
    eventually(lambda: live(ledger, job))
    eventually(lambda: relay.cut() or time.sleep(0.3) or live(ledger, job) == wanted)
    probe.open()
    ledger.wait(job.id, timeout=30)
    assert text(ledger, job) == f"{wanted}torn"
    assert len(relay.seen("sinceTime", "stream=Stdout", "follow=true")) >= 3


def test_all_jobs_share_a_watch_that_resumes_where_it_broke(
    ledger, relay, site, workdir, eventually
):
    site()
    probe = Probe(workdir)
    jobs = ledger.submit_many([JobSpec(command=probe.command, site="k8s")] * 5)
    eventually(lambda: all(ledger.job(job.id).state == "running" for job in jobs))
    assert len(relay.seen("/pods?", "watch=true")) == 1
    relay.cut()
    probe.open()
    assert {job.state for job in ledger.wait(*(j.id for j in jobs), timeout=30)} == {"succeeded"}
    assert len(relay.seen("/pods?", "worker", "watch=true")) == 2
    assert len(relay.seen("/pods?", "worker")) == 3


def test_an_outage_and_an_expired_watch_fail_nothing(
    ledger, relay, site, cluster, workdir, eventually
):
    site()
    probe, doomed = Probe(workdir), Probe(workdir, "doomed")
    job = ledger.submit(JobSpec(command=f"{probe.command}; echo done", walltime=3, site="k8s"))
    deleted = ledger.submit(JobSpec(command=doomed.command, site="k8s"))
    eventually(lambda: {ledger.job(each.id).state for each in (job, deleted)} == {"running"})
    relay.go_down()
    probe.open()
    for kind in ("Job", "Pod"):
        for item in cluster.all(kind):
            if item["metadata"]["name"].startswith(f"jl-{deleted.id}-"):
                cluster.ask(
                    "DELETE", kind, item["metadata"]["name"], propagationPolicy="Background"
                )
    time.sleep(0.5)
    later = ledger.submit(JobSpec(command="true", site="k8s"))
    time.sleep(3)
    assert [ledger.job(each.id).state for each in (job, later)] == ["running", "waiting"]

    cluster.plane.compact()
    relay.is_down = False
    ended = ledger.wait(job.id, later.id, deleted.id, timeout=30)
    assert [each.cause for each in ended] == [None, None, "lost"]
    assert text(ledger, job) == "done\n"
    # A second list shows that the server did find the watch too old.
    eventually(
        lambda: len(relay.seen("/pods?", "worker")) - len(relay.seen("/pods?", "watch")) == 2
    )
    assert end(ledger, command="true").state == "succeeded"


def test_each_way_to_fail_has_its_true_cause(ledger, site, cluster, eventually):
    cluster.runs = False
    site(pull_timeout="0.3s", grace="0s")
    times = {"startedAt": now(), "finishedAt": now()}

    def ends(reason="Error", **status):
        state = {"terminated": {"exitCode": 137, "reason": reason} | times}
        return lambda pod: cluster.set_pod(pod, state, phase="Failed", **status)

    def evicted(pod):
        # The kubelet tells of the kill before it tells why.
        cluster.set_pod(pod, {"terminated": {"exitCode": 137} | times}, phase="Running")
        time.sleep(0.2)
        cluster.ask(
            "PATCH", "Pod", f"{pod['metadata']['name']}/status",
            {"status": {"phase": "Failed", "reason": "Evicted", "message": "low on memory"}},
        )  # fmt: skip

    def disrupted(reason):
        return ends(conditions=[condition("DisruptionTarget", reason=reason)])

    def waits(reason):
        return lambda pod: cluster.set_pod(pod, {"waiting": {"reason": reason, "message": "why"}})

    def deleted(kind, name):
        return lambda pod: cluster.ask("DELETE", kind, name(pod), propagationPolicy="Background")

    cases = [
        (ends(), "exit-code", "status 137"),
        (ends("OOMKilled"), "memory", "OOMKilled"),
        (lambda p: cluster.set_pod(p, phase="Failed", reason="DeadlineExceeded"), "walltime", "De"),
        (evicted, "preempted", "low on memory"),
        (disrupted("PreemptionByScheduler"), "preempted", "PreemptionByScheduler"),
        (disrupted("DeletionByTaintManager"), "node", "DeletionByTaintManager"),
        (lambda pod: cluster.set_pod(pod, phase="Failed", reason="OutOfcpu"), "node", "OutOfcpu"),
        (waits("ImagePullBackOff"), "staging", "ImagePullBackOff: why"),
        (waits("ImageInspectError"), "staging", "ImageInspectError: why"),
        (waits("CreateContainerConfigError"), "submission", "why"),
        (deleted("Pod", lambda pod: pod["metadata"]["name"]), "lost", "pod was deleted"),
        (deleted("Job", lambda pod: pod["metadata"]["name"][:-6]), "lost", "deleted from"),
    ]
    cluster.schedules = False
    jobs = ledger.submit_many([JobSpec(command="true", site="k8s")] * len(cases))
    eventually(lambda: len(cluster.all("Pod")) == len(cases))
    pods = {pod["metadata"]["name"].split("-")[1]: pod for pod in cluster.all("Pod")}
    for job, (act, _, _) in zip(jobs, cases, strict=True):
        act(pods[job.id])
    for job, (_, cause, words) in zip(jobs, cases, strict=True):
        [ended] = ledger.wait(job.id, timeout=30)
        assert (ended.cause, words in ended.message) == (cause, True), ended.message
    assert not cluster.all()


def test_a_pod_that_finds_no_node_is_given_up_with_the_schedulers_words(
    ledger, site, cluster, eventually
):
    cluster.schedules = False
    site(start_timeout="1.5s")
    job = ledger.submit(JobSpec(command="true", site="k8s", walltime=0.1))
    [pod] = eventually(lambda: cluster.all("Pod"))
    why = condition("PodScheduled", "False", "Unschedulable", "0/3 nodes are available")
    cluster.set_pod(pod, conditions=[why])
    [ended] = ledger.wait(job.id, timeout=30)
    assert (ended.cause, ended.started_at) == ("submission", None)
    assert "0/3 nodes" in ended.message


def test_why_follows_what_keeps_a_job_from_starting(
    ledger, site, plane, cluster, eventually, monkeypatch
):
    monkeypatch.setattr(complaints, "_EVERY", 0.05)
    cluster.kinds, cluster.schedules, cluster.runs = [], False, False
    site()
    job = ledger.submit(JobSpec(command="true", site="k8s"))
    [workload] = eventually(lambda: cluster.all("Job"))
    name = workload["metadata"]["name"]

    def complain(kind, name, reason, message):
        about = {"kind": kind, "name": name, "namespace": cluster.namespace}
        event = {"metadata": {"generateName": name}, "involvedObject": about, "type": "Warning"}
        event |= {"reason": reason, "message": message, "lastTimestamp": now()}
        plane.ask("POST", f"api/v1/namespaces/{cluster.namespace}/events", event)

    def says(words):
        eventually(lambda: ledger.why(job.id).reasons[-1].message.endswith(f"scheduler: {words}"))

    full = "forbidden: exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2"
    complain("Job", name, "FailedCreate", f'Error creating: pods "{name}-x7k2p" is {full}')
    says(f"FailedCreate: {full}")
    cluster.kinds = ["Job"]
    says("its pods are being started")
    [pod] = cluster.all("Pod")
    no_node = condition("PodScheduled", "False", "Unschedulable", "0/3 nodes are available")
    cluster.set_pod(pod, conditions=[no_node])
    says("Unschedulable: 0/3 nodes are available")
    cluster.set_pod(pod, conditions=[condition("PodScheduled")])
    complain("Pod", pod["metadata"]["name"], "FailedMount", "access denied by server")
    says("FailedMount: access denied by server")
    assert [each.state for each in ledger.attempts(job.id)] == ["matched"]


def test_a_never_twice_job_that_waited_is_not_stranded_by_its_workers_stop(
    ledger, site, cluster, eventually, caplog
):
    cluster.schedules = False
    worker = site()
    job = ledger.submit(JobSpec(command="true", site="k8s", never_twice=True))
    [pod] = eventually(lambda: cluster.all("Pod"))
    cluster.set_pod(pod, conditions=[condition("PodScheduled", "False", "Unschedulable")])
    eventually(lambda: "waits to start: Unschedulable" in caplog.text)
    worker.stop()
    assert ledger.wait(job.id, timeout=30)[0].cause == "preempted"
    assert "job.report-refused" not in [event.type for event in ledger.history(job.id)]


def test_a_log_that_cannot_be_read_is_said_to_be_missing(ledger, site, cluster):
    cluster.kubelet.is_reachable = False
    site(logs="merged")
    job = end(ledger, command="echo hello")
    [file] = ledger.attempts(job.id)[0].files
    assert (job.state, "may be missing" in file.note) == ("succeeded", True)
