"""The options that sbatch has."""

from difflib import get_close_matches

from jobledger.domain.errors import BadInput

#: A letter after the slash is the short form.
_WITH_VALUE = """
    account/A acctg-freq array/a batch bb bbf begin/b chdir/D cluster cluster-constraint clusters/M
    comment constraint/C container container-id core-spec/S cores-per-socket cpu-freq cpus-per-gpu
    cpus-per-task/c deadline delay-boot dependency/d distribution/m error/e exclude/x export
    export-file extra extra-node-info/B gid gpu-bind gpu-freq gpus/G gpus-per-node gpus-per-socket
    gpus-per-task gres gres-flags hint input/i job-name/J kill-on-invalid-dep licenses/L mail-type
    mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mem-update mincpus network nodefile/F
    nodelist/w nodes/N ntasks/n ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket
    ntasks-per-tres open-mode output/o partition/p power prefer priority profile qos/q reservation
    resources runtime segment signal sockets-per-node switches tasks-per-node thread-spec
    threads-per-core time/t time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey workdir
    wrap
"""
#: These take no value, or one only after `=`.
_FLAGS = """
    consolidate-segments contiguous exclusive external get-user-env help/h hold/H ignore-pbs
    immediate/I nice no-kill/k no-requeue oom-kill-step overcommit/O oversubscribe/s parsable
    propagate quiet/Q reboot requeue resv-ports share spread-job spread-segments stepmgr test-only
    usage use-min-nodes verbose/v version/V wait/W x11
"""
_OLDER_NAMES = {
    "--cluster": "--clusters",
    "--ntasks-per-tres": "--ntasks-per-gpu",
    "--tasks-per-node": "--ntasks-per-node",
    "--workdir": "--chdir",
}


class Sbatch:
    eager_comments = True

    def __init__(self) -> None:
        self._options: dict[str, tuple[str, bool]] = {}
        for table, takes_value in ((_WITH_VALUE, True), (_FLAGS, False)):
            for entry in table.split():
                name, _, letter = f"--{entry}".partition("/")
                self._options[name] = _OLDER_NAMES.get(name, name), takes_value
                if letter:
                    self._options[f"-{letter}"] = self._options[name]

    def resolve(self, spelling: str) -> tuple[str, bool | None]:
        if spelling in self._options:
            return self._options[spelling]
        if not spelling.startswith("--"):
            raise BadInput(f"{spelling} is not an option of sbatch: correct it, or remove it")
        matches = {found for name, found in self._options.items() if name.startswith(spelling)}
        if len(matches) > 1:
            names = ", ".join(sorted(name for name, _ in matches))
            raise BadInput(f"{spelling} is short for several options: write one of {names}")
        if matches:
            return matches.pop()
        if spelling.startswith("--container-"):
            return spelling, None
        if close := get_close_matches(spelling.lower(), self._options, 1, 0.82):
            raise BadInput(f"{spelling} is not an option of sbatch: did you mean {close[0]}?")
        # A cluster's plug-ins add options.
        return spelling, None
