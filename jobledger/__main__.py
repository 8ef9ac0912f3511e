"""`python -m jobledger` is the `jobledger` command."""

from jobledger.cli import main

main(prog_name="jobledger")
