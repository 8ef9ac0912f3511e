import shlex
from itertools import pairwise

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch import sbatch
from jobledger.adapters.executors.batch.pbs.directives import arguments
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.formats.pbs.reader import FORMAT as PBS
from jobledger.adapters.formats.reading import read_file
from jobledger.adapters.formats.slurm.reader import FORMAT as SLURM
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput, Refused

PLAIN = Request("jl-1", "/log")
GIB = 1 << 30
both = pytest.mark.parametrize("dialect", ["pbspro", "torque"])


def spec_of(lines, prefix="#PBS"):
    text = "#!/bin/bash\n" + "".join(f"{prefix} {line}\n" for line in lines) + "true\n"
    [spec] = (PBS if prefix == "#PBS" else SLURM).read(Source("job.sh", text)).specs
    return spec


def request_of(spec, site=(), **changes):
    kept = spec.origin.kept if spec.origin.format == "pbs" else ()
    amounts = {name: getattr(spec, name) for name in ("cpus", "memory", "gpus", "walltime")}
    return replace(PLAIN, script=spec.script, kept=(*site, *kept), **amounts | changes)


def resources(request, dialect="pbspro"):
    words = arguments(request, dialect)
    return " ".join(word for at, word in enumerate(words) if words[at - 1] in ("-l", "-L"))


def amounts(spec):
    return spec.cpus, spec.memory, spec.gpus, spec.walltime


def read_back(request, dialect):
    words = arguments(request, dialect)
    pairs = pairwise(words)
    return spec_of(f"{name} {shlex.quote(value)}" for name, value in pairs if name in ("-l", "-L"))


def test_a_plain_job():
    request = replace(
        PLAIN, cpus=4, memory=8 * GIB, gpus=1, walltime=90_000.2, queue="long", account="a b",
        project="fusion", resources={"matlab": 2}, may_rerun=False,
    )  # fmt: skip
    assert shlex.join(arguments(request, "pbspro")) == (
        "-N jl-1 -j oe -k oed -l select=1:mem=8gb:ncpus=4:ngpus=1 -o /log -r n -P fusion -f "
        "-q long -A 'a b' -l matlab=2 -l walltime=25:00:01"
    )
    assert shlex.join(arguments(request, "torque")) == (
        "-N jl-1 -j oe -o /log -r n -l nodes=1:ppn=4:gpus=1 "
        "-q long -A 'a b' -l matlab=2 -l walltime=25:00:01 -l mem=8gb"
    )


def test_arrays():
    request = replace(PLAIN, array=range(2, 9, 3), may_rerun=False)
    assert "-o /log.^array_index^ -r y -J 2-8:3" in " ".join(arguments(request, "pbspro"))
    assert "-o /log -r n -t 2,5,8" in " ".join(arguments(request, "torque"))
    assert "-t 0-99 " in " ".join(arguments(replace(PLAIN, array=range(100)), "torque"))


@both
@pytest.mark.parametrize(
    "lines",
    [
        ["--mem=500", "--time=5"],
        ["--mem=4G", "--time=1-02:03:04", "--cpus-per-task=3", "--gres=gpu:2"],
        ["--nodes=4", "--ntasks-per-node=8", "--mem-per-cpu=1500M", "--time=05:00"],
        ["--nodes=3", "--ntasks=8", "--mem-per-cpu=1G", "--gpus=4"],
    ],
)
def test_a_slurm_script_gets_the_same_bytes_and_seconds(lines, dialect):
    spec = spec_of(lines, "#SBATCH")
    assert amounts(read_back(request_of(spec), dialect)) == amounts(spec)


def test_a_pbs_script_gets_the_same_bytes_and_seconds_on_slurm():
    spec = spec_of(["-l select=2:ncpus=4:mpiprocs=4:mem=3gb", "-l walltime=05:00"])
    words = sbatch.arguments(request_of(spec))
    on_slurm = spec_of([w for w in words if w.startswith(("--n", "--c", "--m", "--t"))], "#SBATCH")
    assert amounts(on_slurm) == amounts(read_back(request_of(spec), "pbspro"))
    assert amounts(on_slurm) == (8, 6 * GIB, 0, 300)


@pytest.mark.parametrize(
    ("lines", "on_pbs_pro", "on_torque"),
    [
        (
            ["-l select=1:ncpus=1:mem=1gb+4:ncpus=16:mpiprocs=16:mem=2gb"],
            "select=1:mem=1gb:ncpus=1+4:mem=2gb:mpiprocs=16:ncpus=16",
            "nodes=1:ppn=1+4:ppn=16 mem=9gb",
        ),
        (
            ["-l nodes=2:ppn=4:gpus=1:bigmem,pmem=1gb"],
            "select=2:bigmem=True:mem=4gb:mpiprocs=4:ncpus=4:ngpus=1 place=scatter",
            "nodes=2:ppn=4:gpus=1:bigmem mem=8gb",
        ),
        (
            ["-l nodes=3:old+1:ppn=2:new"],
            "select=3:mpiprocs=1:ncpus=1:old=True+1:mpiprocs=2:ncpus=2:new=True place=scatter",
            "nodes=3:old+1:ppn=2:new",
        ),
        (["-l procs=64"], "select=64:mpiprocs=1:ncpus=1", "procs=64"),
        (
            ["-l nodes=n7:ppn=2", "-l vmem=2gb,cput=1:00:00"],
            "select=1:host=n7:mpiprocs=2:ncpus=2:vmem=2gb cput=1:00:00",
            "nodes=n7:ppn=2 vmem=2gb cput=1:00:00",
        ),
        (["-l ncpus=4,mem=1gb"], "select=1:mem=1gb:ncpus=4", "nodes=1:ppn=4 mem=1gb"),
    ],
)
def test_a_scripts_chunks_keep_their_shape(lines, on_pbs_pro, on_torque):
    request = request_of(spec_of(lines))
    assert (resources(request), resources(request, "torque")) == (on_pbs_pro, on_torque)


def test_other_totals_refit_the_chunks_and_keep_their_kind():
    spec = spec_of(["-l select=2:ncpus=4:mpiprocs=4:mem=1gb:model=bro", "-l place=free"])
    assert resources(request_of(spec, memory=8 * GIB)) == (
        "select=2:mem=4gb:model=bro:mpiprocs=4:ncpus=4 place=free"
    )
    assert resources(request_of(spec, cpus=5, memory=5 * GIB)) == (
        "select=1:mem=3gb:model=bro:mpiprocs=3:ncpus=3:ompthreads=1"
        "+1:mem=2gb:model=bro:mpiprocs=2:ncpus=2:ompthreads=1 place=free"
    )


def test_memory_is_never_rounded_down():
    assert resources(replace(PLAIN, memory=1025)) == "select=1:mem=2kb:ncpus=1"


def test_the_sites_directives_yield_to_the_jobs():
    site = ["-l select=1:ncpus=8:system=polaris -l filesystems=home:eagle,walltime=60 -q a -m n"]
    assert resources(replace(PLAIN, kept=tuple(site))) == (
        "select=1:ncpus=1:system=polaris filesystems=home:eagle walltime=60"
    )
    spec = spec_of(["-l select=2:ncpus=2", "-l walltime=120", "-m abe", "-W group_list=g1", "-z"])
    assert " ".join(arguments(request_of(spec, site, queue="b"), "pbspro")).endswith(
        "select=2:ncpus=2:system=polaris -o /log -r y -q b -m abe -f "
        "-l filesystems=home:eagle -l walltime=00:02:00 -W group_list=g1"
    )


def test_a_sites_chunks_never_split_a_command():
    request = replace(PLAIN, cpus=2, kept=("-l select=2:ncpus=1:model=bro",))
    assert resources(request) == "select=1:model=bro:ncpus=2"


def test_a_sites_node_property_joins_a_torque_jobs_own():
    request = request_of(spec_of(["-l nodes=2:ppn=4:ib"]), ["-l nodes=1:skylake"])
    assert resources(request, "torque") == "nodes=2:ppn=4:skylake:ib"


def test_torques_tasks_pass_as_written_and_only_to_torque():
    spec = spec_of(["-L tasks=1:lprocs=2:memory=1gb", "-L tasks=2:lprocs=4:place=socket"])
    assert resources(request_of(spec), "torque") == (
        "tasks=1:lprocs=2:memory=1gb tasks=2:lprocs=4:place=socket"
    )
    with pytest.raises(Refused, match="write -l select="):
        arguments(request_of(spec), "pbspro")
    with pytest.raises(Refused, match="fixes the job's CPUs"):
        arguments(request_of(spec, cpus=3), "torque")


def test_what_torque_cannot_say_is_refused():
    with pytest.raises(Refused, match="model=bro"):
        arguments(request_of(spec_of(["-l select=1:model=bro"])), "torque")


@both
@pytest.mark.parametrize("text", ["-N mine", "-J 1-2", "-v A=1", "--qos=long", "-l select=x"])
def test_a_directive_that_cannot_be_passed_is_refused(text, dialect):
    with pytest.raises(Refused):
        arguments(replace(PLAIN, kept=(text,)), dialect)


@pytest.mark.parametrize("folder", ["pbs-scripts", "slurm-scripts"])
def test_every_real_script_keeps_its_amounts(shared, folder):
    checked = 0
    for path in sorted((shared / "corpus" / folder).iterdir()):
        try:
            [spec] = read_file(str(path)).specs
        except (BadInput, ValueError):
            continue
        dialects = ("pbspro",) if "system=" in spec.script.text else ("pbspro", "torque")
        for dialect in dialects:
            assert amounts(read_back(request_of(spec), dialect)) == amounts(spec), (path, dialect)
        checked += 1
    assert checked > 10
