"""A real Slurm and a real sshd, which listen on the loopback interface only."""

import os
import shutil
import socket
import subprocess
import time

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch", "sshd", "ssh")

_SLURM = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={home}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
Licenses=matlab:2
MaxJobCount=50000
MessageTimeout=3
ReturnToService=2
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=8000 Features=fast
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=urgent Nodes=ALL PriorityTier=9 State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""
_SSHD = """\
ListenAddress 127.0.0.1:{port}
HostKey {home}/host_key
AuthorizedKeysFile {home}/user_key.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
DisableForwarding yes
SetEnv SLURM_CONF={conf} HOME={home}/home
"""
_SSH = """\
Host login
  HostName 127.0.0.1
  Port {port}
  IdentityFile {home}/user_key
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile {home}/known_hosts
  GlobalKnownHostsFile /dev/null
"""


def lack():
    """Why they cannot run here, if they cannot."""
    if os.geteuid():
        return "the test Slurm needs root"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=PATH)]:
        return f"there is no {' or '.join(missing)}: `make slurm` installs them on Debian"
    return None


def _free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in listeners]
    for each in listeners:
        each.close()
    return ports


class _Daemons:
    def __init__(self, home):
        self.home, self._running = home, {}
        self.env = {"PATH": PATH}

    def stop(self, *names):
        """These, or all."""
        for name in names or reversed(list(self._running)):
            process = self._running.pop(name)
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def run(self, *argv, check=True, **options):
        done = subprocess.run(
            list(map(str, argv)), env=self.env, capture_output=True, text=True, **options
        )
        assert not (check and done.returncode), f"{argv}: {done.stderr}"
        return done.stdout

    def _start(self, name, *arguments):
        with open(self.home / f"{name}.log", "ab") as log:
            self._running[name] = subprocess.Popen(
                [shutil.which(name, path=PATH), *map(str, arguments)], env=self.env, cwd=self.home,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True,
            )  # fmt: skip

    def _await(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            is_alive = all(each.poll() is None for each in self._running.values())
            if not is_alive or time.monotonic() > deadline:
                raise RuntimeError("\n".join(log.read_text() for log in self.home.glob("*.log")))
            time.sleep(0.05)


class Slurm(_Daemons):
    """One node of 16 CPUs, with no accounting. Jobs in `urgent` preempt, and `closed` runs none."""

    def __init__(self, home):
        super().__init__(home)
        self.conf = home / "slurm.conf"
        self.env["SLURM_CONF"] = str(self.conf)

    def start(self):
        home = self.home
        self.conf.write_text(_SLURM.format(home=home, ports=_free_ports(2)))
        self.run("mungekey", "--create", f"--keyfile={home}/munge.key")
        files = (f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed"))
        self._start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        self._await((home / "munge.socket").exists)
        self.start_controller()
        self.restart_node()

    def restart_node(self):
        """It registers afresh, and so is in service at once."""
        if "slurmd" in self._running:
            self.stop("slurmd")
        self._start("slurmd", "-D", "-N", "localhost")
        self._await(lambda: "idle\n" in self.run("sinfo", "-ho", "%T", check=False))

    def start_controller(self):
        """After `stop("slurmctld")`, this ends the outage."""
        if "slurmctld" not in self._running:
            self._start("slurmctld", "-D")
            self._await(lambda: "UP" in self.run("scontrol", "ping", check=False))

    def jobs(self, states="all"):
        """The name and the state of each job and element that it remembers, by id."""
        lines = self.run("squeue", "-hr", f"--states={states}", "-o", "%i %T %j").splitlines()
        return {id: (name, state) for id, state, name in (line.split(" ", 2) for line in lines)}

    def clear(self):
        """Cancel every job, and wait until they have gone."""
        self.start_controller()
        self.run("scancel", "--me")
        self._await(lambda: not self.run("squeue", "-h"))


class Sshd(_Daemons):
    """With the options `ssh=login` and `ssh_config=<config>`, a site goes through it."""

    def __init__(self, home, slurm_conf=""):
        super().__init__(home)
        self.config = home / "ssh_config"
        self.options = {"ssh": "login", "ssh_config": str(self.config)}
        [self._port] = _free_ports(1)
        (home / "home").mkdir()
        for name in ("host_key", "user_key"):
            self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / name)
        (home / "sshd_config").write_text(_SSHD.format(home=home, port=self._port, conf=slurm_conf))
        self.config.write_text(_SSH.format(home=home, port=self._port))
        key = (home / "host_key.pub").read_text()
        (home / "known_hosts").write_text(f"[127.0.0.1]:{self._port} {key}")

    def start(self):
        os.makedirs("/run/sshd", 0o755, exist_ok=True)
        self._start("sshd", "-D", "-e", "-f", self.home / "sshd_config")
        self._await(self._listens)

    def logins(self):
        return (self.home / "sshd.log").read_text().count("Accepted publickey")

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0
