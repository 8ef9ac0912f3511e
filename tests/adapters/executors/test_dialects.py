import os
import subprocess
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.local.dialects import invocation
from jobledger.adapters.executors.local.invocation import Setting
from jobledger.adapters.formats.jdl.reader import FORMAT as JDL
from jobledger.adapters.formats.pbs.reader import FORMAT as PBS
from jobledger.adapters.formats.slurm.reader import FORMAT as SLURM
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.ids import WHOLE


class Site:
    """Job 42, submitted from `submit` by someone whose home is `home`."""

    def __init__(self, root):
        self.root = root
        self.work = root / "scratch dir" / "work"
        for directory in (root / "home", root / "submit", self.work):
            directory.mkdir(parents=True)

    def prepare(self, format, text, element=WHOLE, **overrides):
        [spec] = format.read(Source("job", text)).specs
        (self.work.parent / "script").write_text(text)
        self.env = {"HOME": str(self.root / "home"), "PATH": os.environ["PATH"]}
        return invocation(
            Setting(
                spec=replace(spec, **overrides),
                number=42,
                element=element,
                attempt=1,
                owner="ann",
                submit_host="login",
                submit_directory=str(self.root / "submit"),
                submit_env=self.env,
                scratch=str(self.work.parent),
                gpus=(),
            )
        )

    def run(self, format, text, status=0, **settings):
        """The lines of standard output."""
        start = self.prepare(format, text, **settings)
        with ExitStack() as files:
            out, err = (files.enter_context(open(p, "a+")) for p in (start.stdout, start.stderr))
            done = subprocess.run(
                start.argv,
                cwd=start.directory,
                env=self.env | start.env,
                stdout=out,
                stderr=err,
                timeout=20,
            )
            out.seek(0)
            lines = out.read().replace(str(self.root), "").splitlines()
        assert done.returncode == status, lines
        return lines


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def sbatch(options, body="", first="#!/bin/bash"):
    return f"{first}\n#SBATCH {options}\n{body}\n"


def qsub(options, body=""):
    return f"#PBS {options}\n{body}\n"


def test_a_pbs_script_starts_at_home_and_knows_where_it_came_from(site):
    script = qsub(
        "-N fit -J 1-9",
        "pwd; echo $PBS_O_WORKDIR $PBS_JOBID $PBS_JOBNAME $PBS_ARRAY_INDEX $PBS_ARRAYID",
    )
    assert site.run(PBS, script, element=7) == ["/home", "/submit 42[7] fit 7 7"]


@pytest.mark.parametrize(
    ("request_", "overrides", "seen"),
    [
        ("nodes=2:ppn=4", {}, "8 4"),
        ("nodes=1:ppn=1", {"cpus": 3}, "3 3"),
        ("select=2:ncpus=4", {}, "2 4"),
        ("select=2:ncpus=4:mpiprocs=2:ompthreads=2", {}, "4 2"),
        ("select=1:ncpus=16", {"cpus": 2}, "1 2"),
    ],
)
def test_the_node_file_has_a_line_for_each_process(site, request_, overrides, seen):
    script = qsub(f"-l {request_}", 'echo $(wc -l < "$PBS_NODEFILE") $NCPUS')
    assert site.run(PBS, script, **overrides) == [seen]


@pytest.mark.parametrize(
    ("format", "options", "element", "stdout", "stderr"),
    [
        (PBS, "-N a", WHOLE, "submit/a.o42", "submit/a.e42"),
        (PBS, "-j oe -J 1-9", 7, "submit/job.o42.7", "submit/job.o42.7"),
        (PBS, "-j eo -t 1-9", 7, "submit/job.e42-7", "submit/job.e42-7"),
        (PBS, "-o logs/ -e host:err", WHOLE, "submit/logs/42.OU", "home/err"),
        (PBS, "-t 1-9 -o out -e e.${PBS_ARRAYID}", 7, "submit/out-7", "submit/e.7"),
        (PBS, "-J 1-9 -o o.^array_index^ -k e", 7, "submit/o.7", "home/job.e42.7"),
        (SLURM, "-n 1", WHOLE, "submit/slurm-42.out", "submit/slurm-42.out"),
        (SLURM, "-a 1-9", 7, "submit/slurm-42_7.out", "submit/slurm-42_7.out"),
        (
            SLURM,
            "-a 1-9 -o l/%x-%A_%3a -e %u%%%j",
            7,
            "submit/l/job-42_007",
            "submit/ann%420000007",
        ),
        (SLURM, "-D ../home -o out", WHOLE, "home/out", "home/out"),
    ],
)
def test_output_goes_where_the_scheduler_would_write_it(
    site, format, options, element, stdout, stderr
):
    start = site.prepare(format, (qsub if format is PBS else sbatch)(options), element)
    assert (start.stdout, start.stderr) == (str(site.root / stdout), str(site.root / stderr))


def test_umask_and_arguments_reach_the_script(site):
    assert site.run(PBS, qsub("-W umask=027 -F 'a b'", "umask; echo $2")) == ["0027", "b"]


def test_a_slurm_script_sees_the_final_values_of_its_spec(site):
    body = (
        "pwd; echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_MAX"
    )
    script = sbatch("-J old -c 8 -a 1-8:2", body)
    assert site.run(SLURM, script, element=3, name="new", cpus=2) == ["/submit", "new 2 3 7"]


def test_the_output_of_a_job_with_a_sandbox_outlasts_it(site):
    assert site.run(SLURM, sbatch("-o out", "pwd"), input_sandbox=("a",)) == ["/scratch dir/work"]
    assert (site.root / "submit" / "out").exists()


@pytest.mark.parametrize("first", ["#!/bin/sh", "#!/bin/bash -l"])
def test_srun_starts_each_task(site, first):
    body = "srun --mpi=none -ul sh -c 'echo task $SLURM_PROCID/$SLURM_NTASKS'\n"
    body += "srun -n1 -c 1 sh -c 'exit 3'"
    lines = site.run(SLURM, sbatch("-n 2", body, first), status=3)
    assert sorted(line for line in lines if "task" in line) == ["task 0/2", "task 1/2"]


def test_srun_refuses_more_tasks_than_the_job_has_cpus(site):
    assert "do not fit" in site.run(SLURM, sbatch("-n 2", "srun -n 3 true"), status=1)[0]


def test_scontrol_names_this_host(site):
    first, second = site.run(
        SLURM, sbatch("-N 2", "scontrol show hostnames x; echo $SLURM_NODELIST")
    )
    assert first == second


WAIT = "for n in $(seq 100); do sleep 0.1; done"


@pytest.mark.parametrize(
    ("option", "body"),
    [
        ("B:SIGUSR1@59", f"trap 'echo warned; exit' USR1; {WAIT}"),
        ("10@59", f"srun bash -c 'trap \"echo warned; exit\" USR1; {WAIT}'"),
    ],
    ids=["script", "steps"],
)
def test_the_signal_comes_before_the_walltime_ends(site, option, body):
    assert site.run(SLURM, sbatch(f"-t 1 --signal={option}", body)) == ["warned"]


@pytest.mark.parametrize("first", ["#!/bin/sh\n", ""])
@pytest.mark.parametrize("executable", ["go.sh", "./go.sh", "tools/go.sh"])
@pytest.mark.parametrize(("arguments", "seen"), [("%j b", "42"), ("'a b'", "a b")])
def test_an_executable_in_the_sandbox_runs_with_no_execute_bit(
    site, first, executable, arguments, seen
):
    (site.work / "go.sh").write_text(f'{first}echo "$1"; pwd')
    text = f'Executable = "{executable}"; Arguments = "{arguments}"; StdOutput = "o";'
    assert site.run(JDL, text) == [seen, "/scratch dir/work"]
    assert {"o", "std.err"} < set(os.listdir(site.work))


@pytest.mark.parametrize(
    ("format", "text", "words"),
    [
        (JDL, "Executable = no-such-program;", "InputSandbox"),
        (SLURM, sbatch("-n 1", first="#!/no/such/python"), "interpreter"),
        (PBS, qsub("-d missing"), "--chdir"),
    ],
)
def test_a_job_that_cannot_start_says_why(site, format, text, words):
    with pytest.raises(BadInput, match=words):
        site.prepare(format, text)
