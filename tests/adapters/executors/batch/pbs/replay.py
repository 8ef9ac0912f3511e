"""A login node whose commands give answers that a test has ready."""

from jobledger.adapters.executors.batch.pbs import Pbs
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Done


class Replay:
    def __init__(self, answers):
        self.answers, self.asked = list(answers), []

    def run(self, argv, stdin=b"", env=None):
        if argv[0] == "id":
            return Done(0, b"ada\n", "")
        self.asked.append((list(argv), stdin, env))
        status, stdout, stderr = self.answers.pop(0)
        if argv[0] == "xargs" and status:
            status = 124 if status == 255 else 123
        return Done(status, stdout.encode(errors="surrogateescape"), stderr)


def replaying(*answers, dialect="pbspro", **settings):
    """The dialect, and its shell. An answer is a captured one, or a status, stdout and stderr."""
    shell = Replay(
        (each["status"], "\n".join(each["stdout"]), "\n".join(each["stderr"]))
        if isinstance(each, dict)
        else each
        for each in answers
    )
    return Pbs(shell, Settings(dialect=dialect, **settings)), shell
