"""Scheduler scripts and JDL files run unchanged through `jobledger run`."""

import os
from pathlib import Path

import pytest

ENCODINGS = pytest.mark.parametrize(
    "encode",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["plain", "crlf-and-bom"],
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def run(cli):
    # Where Slurm is installed, as it is for other tests, a script is not run here unasked.
    cli("policy", "set", "default_site=local")

    def run_file(name, text, *options, encode=str.encode, status=0):
        Path(name).write_bytes(encode(text))
        return cli.json("run", "--slots", 4, *options, name, status=status)

    return run_file


def lines(path):
    return Path(path).read_text().splitlines()


@ENCODINGS
def test_a_pbs_script_gets_its_home_variables_node_file_and_output(run, home, workdir, encode):
    script = """#PBS -N fit
#PBS -l select=2:ncpus=2:mpiprocs=2,walltime=00:10:00
#PBS -v COLOUR=red
[[ -n $BASH_VERSION ]] && pwd
echo $PBS_O_WORKDIR
echo $PBS_JOBID $PBS_JOBNAME $COLOUR $NCPUS
cat $PBS_NODEFILE
echo oops >&2
"""
    [job] = run("fit.pbs", script, encode=encode)
    assert (job["cpus"], job["walltime_seconds"]) == (4, 600)
    assert lines(f"fit.o{job['id']}") == [
        *[str(home), str(workdir), f"{job['id']} fit red 2"],
        *[os.uname().nodename] * 4,
    ]
    assert lines(f"fit.e{job['id']}") == ["oops"]


def test_a_pbs_array_joins_its_streams_in_a_file_for_each_element(run):
    script = """#!/bin/sh
#PBS -J 1-5:2
#PBS -j oe
#PBS -o logs/part.^array_index^
echo out $PBS_ARRAY_INDEX
echo err >&2
"""
    assert len(run("parts.pbs", script)) == 3
    found = {path.name: lines(path) for path in Path("logs").iterdir()}
    assert found == {f"part.{n}": [f"out {n}", "err"] for n in (1, 3, 5)}


def test_a_torque_script_keeps_its_own_conventions(run, workdir):
    (workdir / "there").mkdir()
    script = f"""#!/bin/bash
#PBS -N old -l nodes=1:ppn=3 -t 7-8 -d {workdir}/there
echo $PBS_ARRAYID $(wc -l < $PBS_NODEFILE) $PWD
"""
    run("old.pbs", script)
    found = {path.name[-2:]: lines(path) for path in workdir.rglob("old.o*")}
    assert found == {f"-{n}": [f"{n} 3 {workdir}/there"] for n in (7, 8)}


@ENCODINGS
def test_a_slurm_script_gets_its_directory_variables_and_srun(
    run, ledger, workdir, monkeypatch, encode
):
    monkeypatch.setenv("FROM_THE_SHELL", "inherited")
    script = """#!/bin/bash
#SBATCH --job-name=fit --ntasks=2
#SBATCH -c 2 --mem=500M
pwd
echo $SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE
echo $FROM_THE_SHELL >&2
srun sh -c 'echo task $SLURM_PROCID' | sort
exit 3
"""
    [job] = run("fit.slurm", script, encode=encode, status=3)
    expected = [str(workdir), f"{job['id']} fit 2 2 500", "inherited", "task 0", "task 1"]
    assert lines(f"slurm-{job['id']}.out") == expected
    assert ledger.logs(job["id"]).decode().splitlines() == expected


def test_a_slurm_array_runs_under_the_interpreter_that_it_names(run):
    script = """#!/usr/bin/env python3
#SBATCH --array=0-2%1 -o out/%x-%2a.txt -e out/%x-%2a.err -J sweep
import os
print(int(os.environ["SLURM_ARRAY_TASK_ID"]) ** 2, os.environ["SLURM_ARRAY_TASK_COUNT"])
"""
    run("sweep.py", script)
    assert [lines(f"out/sweep-0{n}.txt") for n in range(3)] == [["0 3"], ["1 3"], ["4 3"]]


def test_a_slurm_script_is_warned_before_its_walltime(run):
    script = """#!/bin/bash
#SBATCH --time=1:00 --signal=B:USR1@58 -o said
trap 'echo warned; exit 0' USR1
sleep 600 & wait
"""
    run("warned.slurm", script)
    assert lines("said") == ["warned"]


@pytest.mark.parametrize(
    "script",
    [
        "#PBS -N long -l select=1:ncpus=64,walltime=48:00:00 -J 1-100\n"
        "echo $PBS_JOBNAME $NCPUS $PBS_ARRAY_INDEX $EXTRA > seen\n",
        "#!/bin/sh\n#SBATCH -J long -c 64 -t 2-0 -a 1-100\n"
        "echo $SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $SLURM_ARRAY_TASK_ID $EXTRA > seen\n",
    ],
    ids=["pbs", "slurm"],
)
def test_options_on_the_command_line_override_directives(run, script):
    Path("there").mkdir()
    options = "--name short --cpus 2 --walltime 5m --array 9-9 --chdir there --env EXTRA=yes"
    [job] = run("job.sh", script, *options.split())
    assert (job["name"], job["cpus"], job["walltime_seconds"]) == ("short", 2, 300)
    assert lines("there/seen") == ["short 2 9 yes"]


@ENCODINGS
def test_a_jdl_job_runs_in_its_sandbox_and_keeps_its_output(run, ledger, encode):
    Path("count.sh").write_text('echo "$1 $2 $JOBID $MODE"\nwc -l < rows.txt > total.dat\n')
    Path("rows.txt").write_text("a\nb\n")
    jdl = """[
  Executable = "count.sh";
  Arguments = "one two";
  InputSandbox = {"count.sh", "rows.txt"};
  ExecutionEnvironment = {"MODE=fast"};
  StdOutput = "said.txt";
  OutputSandbox = {"said.txt", "*.dat"};
]
"""
    [job] = run("count.jdl", jdl, encode=encode)
    id = job["id"]
    assert ledger.output(id, "said.txt") == ledger.logs(id) == f"one two {id} fast\n".encode()
    assert ledger.output(id, "total.dat") == b"2\n"
    assert not Path("total.dat").exists()


def test_a_parametric_jdl_runs_once_for_each_value(run, ledger):
    jdl = 'Executable = "/bin/echo";\nArguments = "%s %n";\nParameters = {"red", "green"};\n'
    assert [ledger.logs(job["id"]) for job in run("each.jdl", jdl)] == [b"red 0\n", b"green 1\n"]
