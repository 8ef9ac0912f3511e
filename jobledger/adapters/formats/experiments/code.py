"""Where a trial finds its code: in its directory, or in a copy that goes with it."""

import os

from msgspec.structs import replace

from jobledger.adapters.formats.experiments.section import Section
from jobledger.domain.job.spec import Spec


def placed(spec: Spec, directory: Section, inherits: bool = True) -> Spec:
    file = directory.file
    path = os.path.abspath(file.resolve(directory.text() or "."))
    if file.is_starting and not os.path.isdir(path):
        raise directory.error(f"there is no directory {path}: the path is relative to this file")
    if not file.start.ships_code:
        return replace(spec, chdir=path, inherit_env=("*",) if inherits else spec.inherit_env)
    if os.path.exists(os.path.join(path, ".nniignore")):
        directory.warn(f".nniignore is not read: all of {path} is sent")
    # This machine's variables, such as PATH, would be wrong there.
    return replace(spec, input_sandbox=(path,), chdir=os.path.basename(path))
