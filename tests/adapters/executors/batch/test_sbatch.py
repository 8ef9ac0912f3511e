"""Requests that the test Slurm, with one node and no GPU, could not run."""

import pytest
from msgspec.structs import replace

from jobledger.adapters.executors.batch import sbatch
from jobledger.adapters.executors.batch.requests import runs
from jobledger.adapters.executors.batch.scheduler import Request
from jobledger.adapters.formats.reading import read_file
from jobledger.domain.errors import Refused

PLAIN = Request("jl-1", "/spool/logs/jl-1")


@pytest.fixture
def asked(tmp_path):
    """What sbatch gets for a script, beyond what it gets for every job."""

    def words(directive, **changes):
        (tmp_path / "job").write_text(f"#!/bin/sh\n{directive}\ntrue\n")
        [spec] = read_file(str(tmp_path / "job")).specs
        kept = spec.origin.kept if spec.origin.format == "slurm" else ()
        fields = {name: getattr(spec, name) for name in ("cpus", "memory", "gpus", "script")}
        request = replace(PLAIN, **fields | {"kept": kept} | changes)
        said = sbatch.arguments(request)
        return " ".join(said[: said.index("--job-name=jl-1")])

    return words


def test_a_scripts_own_request_goes_as_it_was_written(asked):
    directive = "#SBATCH -N 2-4 --ntasks-per-node=8 --gres=gpu:a100:2 --mem=0 --exclusive"
    assert (
        asked(directive) == "--exclusive --nodes=2-4 --ntasks-per-node=8 --gres=gpu:a100:2 --mem=0"
    )


def test_tasks_stay_free_to_spread_when_the_command_line_changes_the_memory(asked):
    assert asked("#SBATCH -n 128 --mem-per-cpu=1G -G v100:4", memory=256 << 30) == (
        "--ntasks=128 --cpus-per-task=1 --mem-per-cpu=2048M --gpus=v100:4"
    )


def test_the_chunks_of_a_pbs_script_become_nodes(asked):
    assert asked("#PBS -l select=4:ncpus=16:mpiprocs=2:mem=10gb:ngpus=1") == (
        "--ntasks=8 --cpus-per-task=8 --nodes=4 --mem=10240M --gres=gpu:1"
    )


def test_amounts_are_rounded_up():
    said = sbatch.arguments(replace(PLAIN, memory=(1 << 20) + 1, walltime=60.5, may_rerun=False))
    assert {"--mem=2M", "--time=2", "--no-requeue"} <= set(said)


@pytest.mark.parametrize("kept", ["-M other", "--wait", "word"])
def test_an_option_that_would_hide_the_job_is_refused(kept):
    with pytest.raises(Refused, match="sbatch"):
        sbatch.arguments(replace(PLAIN, kept=(kept,)))


def test_indices_become_ranges_that_hold_each_once():
    found = [list(run) for run in runs([0, 2, 4, 6, 7, 9, 50], longest=3)]
    assert found == [[0, 2, 4], [6, 7], [9, 50]]
