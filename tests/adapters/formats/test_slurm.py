import pytest

from jobledger.adapters.formats.slurm.reader import FORMAT
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Array, Dependency

GB = 1 << 30


def read(*directives, first="#!/bin/bash", body="true"):
    text = "\n".join([first, *(f"#SBATCH {line}" for line in directives), body, ""])
    return FORMAT.read(Source("job.sh", text))


@pytest.mark.parametrize(
    ("line", "cpus", "memory", "gpus"),
    [
        ("-N2 --mem 1024", 2, 2 * GB, 0),
        ("-N 2-4 --ntasks-per-node=3 -c 2 --mem-per-cpu=1gb", 12, 12 * GB, 0),
        ("-n 8 --tasks-per-node=3 --mem=1G", 8, 3 * GB, 0),
        ("-N 2 --gres=gpu:a100:2,lscratch:10", 2, None, 4),
        ("--gres=gpu:1080ti", 1, None, 1),
        ("-G v100:2 --cpus-per-gpu=3 --mem-per-gpu=2G", 6, 4 * GB, 2),
        ("-n 3 --gpus-per-task=1", 3, None, 3),
        ("--gpus=2 --ntasks-per-gpu=2", 4, None, 2),
        ("-n 2 --tres-per-task=cpu=4,gres/gpu=1", 8, None, 2),
        ("--mincpus 40 --mem 0", 40, None, 0),
        ("-n 16 -O", 1, None, 0),
        ("--cpus-per-t=2 -c 3 # it's the last that holds", 3, None, 0),
    ],
)
def test_resources_are_totals_for_one_job(line, cpus, memory, gpus):
    [job] = read(line).specs
    assert (job.cpus, job.memory, job.gpus) == (cpus, memory, gpus)


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("-t 90", "walltime", 5400),
        ("-t 1:30", "walltime", 90),
        ("-t 1:00:30", "walltime", 3630),
        ("-t 1-2", "walltime", 93600),
        ("-t 1-2:03", "walltime", 93780),
        ("-t 1-2:03:04", "walltime", 93784),
        ("-t UNLIMITED", "walltime", None),
        ('--job "a b"', "name", "a b"),
        ("-Ja#comment", "name", "a"),
        ("-o %A_%a%%.out", "stdout", "%A_%a%%.out"),
        ("-a 0-15:4%2", "array", Array(((0, 15, 4),), 2)),
        ("--array=[1-4]%0", "array", Array(((1, 4, 1),))),
        ("-HQ", "hold", True),
        ("--nice", "priority", -100),
        ("--no-requeue", "never_twice", True),
        ("--workdir=/data", "chdir", "/data"),
        ("-d singleton", "singleton", True),
        ("-d afterok:1_2,3", "after", (Dependency("afterok", "1[2]"), Dependency("afterany", "3"))),
        ("-p a", "inherit_env", ("*",)),
        ("--export=NONE", "inherit_env", ()),
        ("--export=EDITOR,A=1", "inherit_env", ("EDITOR",)),
        ('--export=ALL,A="x,y"', "env", {"A": "x,y"}),
    ],
)
def test_what_an_option_becomes(line, field, value):
    assert getattr(read(line).specs[0], field) == value


def test_what_only_slurm_understands_is_kept_and_named():
    reading = read("-C fast --exclusive", "--site-plug-in on", "--mail-user=<you>@example.org")
    kept = (
        "--constraint=fast",
        "--exclusive",
        "--site-plug-in=on",
        "--mail-user=<you>@example.org",
    )
    assert reading.specs[0].origin.kept == kept
    assert reading.warnings == [
        f"job.sh:2: kept, with no effect on the local site: {', '.join(kept)}"
    ]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("true\n#SBATCH -n 4", "ignored"),
        ("  #SBATCH -n 4", "only a comment"),
        ("#PBS -l ncpus=4", "#PBS lines are ignored"),
        ("srun ./solver", "no MPI"),
        ("run {{ input }}", "placeholder"),
    ],
)
def test_what_may_surprise_gets_a_warning(body, words):
    reading = read("-n 2", body=body)
    assert reading.specs[0].cpus == 2
    assert words in "".join(reading.warnings)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("hetjob", "heterogeneous"),
        ("-d aftercorr:1", "aftercorr"),
        ("-d afterok:1?afterok:2", "alternatives"),
        ("-d after:1+10", "delay"),
        ("--wrap=ls", "wrap"),
        ("--container-image=x", "containers"),
        ("--ntask=2", "several options"),
        ("--partiton=a", "did you mean --partition"),
        ("--time = 10", "no blanks around ="),
        ("--time=2h", "not a time limit"),
        ("--mem=1.5G", "not a size"),
        ("--mem=1G --mem-per-cpu=1G", "keep one"),
        ("--gres=gpu:", "whole number"),
        ("-n 0", "1 or more"),
        ("-n $N", "No shell expands"),
        ("-J {{name}}", "placeholder"),
        ("-J", "no value"),
        ("-J --hold", "no value"),
        ("--job-name=", "blank"),
        ("-J a \\", "backslash"),
        ("--signal=B:NOPE", "SIGNAL"),
        ("--array=1-99999999", "limit"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(line, words):
    with pytest.raises(BadInput, match=rf"^job\.sh:2: .*{words}"):
        read(line)


def test_a_script_needs_an_interpreter():
    with pytest.raises(BadInput, match="start the file with #!"):
        read("-n 1", first="# no interpreter")


def test_a_template_tag_does_not_pass_for_the_first_command():
    with pytest.raises(BadInput, match=r"job\.sh:3: .*placeholder"):
        read("-n 1", body="{% if gpu %}\n#SBATCH -G 1\n{% endif %}")


def test_the_options_of_recent_versions_are_read():
    reading = read("--no-requeue", "--requeue=expedite", "--mem-update 20@10 --resources=flat:2")
    [job] = reading.specs
    assert not job.never_twice
    assert job.origin.kept == ("--mem-update=20@10", "--resources=flat:2")
    assert read("--gpus=2 --ntasks-per-tres=2").specs[0].cpus == 4
    with pytest.raises(BadInput, match="runs no script"):
        read("--external")
