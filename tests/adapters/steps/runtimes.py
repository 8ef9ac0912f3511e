"""Real container runtimes, each with a tiny image that is made from this machine's own programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ENTRY = """#!/bin/sh
case $1 in
train) echo "own $SM_HP_DEPTH" > /opt/ml/model/m ;;
serve) exec /bin/perl /bin/server $(cat /opt/ml/model/factor) ;;
esac
"""
#: Perl has sockets without any library of its own, and BusyBox's servers cannot take this POST.
SERVER = r"""
socket(S, 2, 1, 0); setsockopt(S, 1, 2, 1);
bind(S, pack("S n C4 x8", 2, 8080, split(/\./, $ENV{LISTEN}))) && listen(S, 5) or die $!;
while (accept(C, S)) {
    my ($line, $size, $body) = (scalar <C>, 0);
    while (<C>) { last unless /\S/; $size = $1 if /^content-length: (\d+)/i }
    read(C, $body, $size);
    my $status = $line =~ m{^(GET /ping|POST /invocations) } ? 200 : 404;
    syswrite(C, "HTTP/1.0 $status \r\n\r\n" . $body * $ARGV[0]);
    close C;
}
"""
#: Podman would raise its limits, which a test's machine may not allow, and make a bridge on the
#: host. crun does not run where cgroups of both versions are mounted.
SETTINGS = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
netns = "slirp4netns"
[engine]
runtime = "runc"
pull_policy = "never"
events_logger = "none"
tmp_dir = "{home}/tmp"
"""
STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "{home}/graph"\nrunroot = "{home}/run"\n'


def need(*programs):
    """CI does not install them, so they skip there too."""
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"there is no {' or '.join(missing)}")


def _root(home):
    need("busybox", "perl")
    busybox, perl, root = shutil.which("busybox"), shutil.which("perl"), home / "root"
    if subprocess.run(["ldd", busybox], capture_output=True).returncode == 0:
        pytest.skip("this BusyBox is not static: install busybox-static")
    for name in ("bin", "tmp", "etc", "proc", "dev", "sys", "opt/ml/own"):
        (root / name).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "bin" / name).symlink_to("busybox")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", perl], text=True))
    for source, name in [(perl, "/bin/perl"), *zip(libraries, libraries, strict=True)]:
        os.makedirs(os.path.dirname(f"{root}{name}"), exist_ok=True)
        shutil.copy(source, f"{root}{name}")
    (root / "bin/server").write_text(SERVER)
    (root / "bin/entry").write_text(ENTRY)
    (root / "bin/entry").chmod(0o755)
    return root


class Podman:
    image, listens = "localhost/tiny:1", "0.0.0.0"  # In a network of its own.

    def __init__(self, home):
        need("podman", "runc", "slirp4netns")
        self.env = {
            "CONTAINERS_CONF": f"{home}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{home}/storage.conf",
        }
        for path, text in zip(self.env.values(), (SETTINGS, STORAGE), strict=True):
            Path(path).write_text(text.format(home=home))
        archive = shutil.make_archive(f"{home}/image", "tar", _root(home))
        changes = ('ENTRYPOINT=["/bin/entry"]', "ENV=PATH=/bin", "USER=1000")
        self._ask("import", *(f"--change={each}" for each in changes), archive, self.image)

    def containers(self):
        return self._ask("ps", "--all", "--quiet").split()

    def _ask(self, *words):
        return subprocess.check_output(["podman", *words], env=os.environ | self.env, text=True)


class Apptainer:
    listens = "127.0.0.1"

    def __init__(self, home):
        need("apptainer")
        # For root it would ask for every capability, and a test's machine may lack one.
        self.env = {"APPTAINER_NO_PRIVS": "1", "APPTAINER_CONFIGDIR": f"{home}/config"}
        root, self.image = _root(home), f"{home}/tiny.sif"
        (root / ".singularity.d").mkdir()
        (root / ".singularity.d/runscript").symlink_to("../bin/entry")
        build = ["apptainer", "--silent", "build", self.image, root]
        subprocess.run(build, env=os.environ | self.env, check=True)

    def containers(self):
        """It keeps no record of them."""
        return []
