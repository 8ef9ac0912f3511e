import pytest

from jobledger.adapters.formats.pbs.reader import FORMAT
from jobledger.adapters.formats.source import Source
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Array, Dependency

GB = 1 << 30


def read(*directives, first="#!/bin/bash", body="true"):
    text = "\n".join([first, *(f"#PBS {line}" for line in directives), body, ""])
    return FORMAT.read(Source("dir/job.pbs", text))


def spec(*directives, **parts):
    return read(*directives, **parts).specs[0]


@pytest.mark.parametrize(
    ("line", "cpus", "memory", "gpus"),
    [
        ("-l select=2:ncpus=4:mem=8gb+1:ngpus=1", 9, 16 * GB, 1),
        ("-lselect=1:mpiprocs=36", 1, None, 0),
        ("-l nodes=2:ppn=4:gpus=2,pmem=1gb", 8, 8 * GB, 4),
        ("-l nodes=2:ppn=4, mem=3G # that's all", 8, 3 * GB, 0),
        ('-l "nodes=2:ppn=4,mem=3G"', 8, 3 * GB, 0),
        ("-l ncpus=48,ngpus=4,mem=2GB,jobfs=10GB", 48, 2 * GB, 4),
        ("-l procs=6 -l pmem=1gb", 6, 6 * GB, 0),
        ("-l nodes=1:ppn=2 -l nodes=1:ppn=3", 3, None, 0),
        ("-L tasks=2:lprocs=4:memory=1gb -L tasks=1:gpus=1", 9, 2 * GB, 1),
        ("-l select=2:ncpus=2\\\n:mem=1gb", 4, 2 * GB, 0),
    ],
)
def test_resources_are_totals_for_one_job(line, cpus, memory, gpus):
    job = spec(line)
    assert (job.cpus, job.memory, job.gpus) == (cpus, memory, gpus)


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("-q short", "name", "job.pbs"),
        ("-N 'a b'", "name", "a b"),
        ("-N run#1", "name", "run#1"),
        ("-P p1", "project", "p1"),
        ("-A a1", "account", "a1"),
        ("-l walltime=05:00", "walltime", 300),
        ("-J 2-7:2", "array", Array(((2, 7, 2),))),
        ("-t 1-9%3", "array", Array(((1, 9, 1),), 3)),
        ("-W max_run_subjobs=2 -J 1-4", "array", Array(((1, 4, 1),), 2)),
        ("-hV", "hold", True),
        ("-hV", "inherit_env", ("*",)),
        ("-p -5", "priority", -5),
        ("-r n", "never_twice", True),
        ("-l wd", "chdir", "."),
        ("-d /data", "chdir", "/data"),
        ("-W sandbox=PRIVATE", "fresh_directory", True),
        ("-W group_list=a@host,b", "group", "b"),
        ("""-v A=1, "B='x,y'",C""", "env", {"A": "1", "B": "x,y"}),
        ('-v "A=1,B=2"', "env", {"A": "1", "B": "2"}),
        ("-v A=${A},C", "inherit_env", ("A", "C")),
        ("-F 'a \"b c\"'", "command", ("/bin/bash", "job.pbs", "a", "b c")),
        (
            "-W depend=afterok:1.server:2[3],afteranyarray:4[],umask=22",
            "after",
            (
                Dependency("afterok", "1"),
                Dependency("afterok", "2[3]"),
                Dependency("afterany", "4"),
            ),
        ),
    ],
)
def test_what_an_option_becomes(line, field, value):
    assert getattr(spec(line), field) == value


@pytest.mark.parametrize(
    ("first", "line", "interpreter"),
    [
        ("", "-V", ("/bin/bash",)),
        ("", "-S /bin/zsh@mars,/bin/ksh", ("/bin/ksh",)),
        ("#!/bin/sh -e", "-S /bin/bash", ("/bin/bash", "-e")),
        ("#!/usr/bin/env python3 ", "-S /bin/bash", ("/usr/bin/env", "python3")),
    ],
)
def test_the_interpreter(first, line, interpreter):
    assert spec(line, first=first).command == (*interpreter, "job.pbs")


def test_what_only_pbs_understands_is_kept_and_named():
    reading = read("-m abe", "-l place=scatter,walltime=60", "-l nodes=1:bigmem")
    assert reading.specs[0].origin.kept == ("-m abe", "-l place=scatter", "-l nodes=1:bigmem")
    assert "place=scatter" in reading.warnings[0]


def test_directives_after_the_first_command_are_ignored_with_a_warning():
    reading = read("-N early", body="true\n#PBS -N late")
    assert reading.specs[0].name == "early"
    assert reading.warnings[0].startswith("dir/job.pbs:4: #PBS lines from here on are ignored")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-I", "interactive"),
        ("-W stagein=a@host:b", "staging"),
        ("-W depend=beforeok:1", "beforeok"),
        ("-W depend=afterok:$JOB", "No shell expands"),
        ("-l nodes=2:ppn=abc", "whole number"),
        ("-l nodes=1:walltime=1:00:00", "comma"),
        ("-l mem=GB", "not a size"),
        ("-l ncpus=", "fill it in"),
        ("-l walltime=00:00:00", "how long"),
        ("-l select=1 -l nodes=1", "keep one"),
        ("-l select=999999999:ncpus=999999999", "ask for less"),
        ("-l ''", "blank"),
        ("-P", "no value"),
        ("-N %TASK%", "placeholder"),
        ("-A <project>", "placeholder"),
        ("-N my job", "quotes"),
        ("-N 'open", "not closed"),
        ("\N{EN DASH}N job", "typographic"),
        ("-Y", "not an option"),
        ("-j both", "oe, eo, n"),
        ("-p 2000", "1023"),
        ("-a 2500", "not a time"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(line, words):
    with pytest.raises(BadInput, match=rf"^dir/job\.pbs:2: .*{words}"):
        read(line)


@pytest.mark.parametrize(
    ("line", "mask"),
    [
        ("-W umask=22", 0o22),
        ("-W umask=022 -l nodes=1", 0o22),
        ("-W umask=18 -l nodes=1", 0o22),
        ("-W umask=22 -l nodes=1", 22),
    ],
)
def test_only_torque_reads_a_umask_as_decimal(line, mask):
    assert spec(line).script.umask == mask


def test_torques_idle_limit_and_exclusive_node_are_kept():
    assert spec("-t 0-99 -i 10 -E").origin.kept == ("-i 10", "-E")
