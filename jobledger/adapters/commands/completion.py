"""`completion`."""

import click
from click.shell_completion import get_completion_class

from jobledger.adapters.commands import data
from jobledger.adapters.commands.command import command


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str, as_json: bool) -> None:
    """Print a completion script. For bash, put this in ~/.bashrc:

    eval "$(jobledger completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind is not None
    root = click.get_current_context().find_root().command
    script = kind(root, {}, "jobledger", "_JOBLEDGER_COMPLETE").source()
    if as_json:
        data.print_json({"shell": shell, "script": script})
    else:
        print(script)
