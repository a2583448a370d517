"""A one-node Slurm of our own, in one folder and on loopback."""

import getpass
import os
import re
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "squeue", "sinfo", "scontrol", "scancel")
PATH = f"{os.environ['PATH']}:/usr/sbin"
ACCOUNT, PARTITION = "road-lab", "short-jobs"

CONFIG = """\
ClusterName=fleetveil
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=3600
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=debug Nodes=localhost Default=YES State=UP
PartitionName={partition} Nodes=localhost State=UP
PartitionName=two-minutes Nodes=localhost MaxTime=2 State=UP
"""


@dataclass(frozen=True)
class Cluster:
    env: dict[str, str]

    def ask(self, *command):
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60).stdout

    def jobs(self):
        """Every job so far, oldest first, as `scontrol` describes it."""
        lines = self.ask("scontrol", "--oneliner", "show", "jobs").splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if line.startswith("JobId=")]
        return sorted(jobs, key=lambda job: int(job["JobId"]))

    def active(self):
        return self.ask("squeue", "--noheader", "--format=%i").split()

    def drain(self):
        if active := self.active():
            self.ask("scancel", *active)
        wait_for(lambda: not self.active(), "the last jobs to end")


def missing():
    return [program for program in PROGRAMS if not shutil.which(program, path=PATH)]


def wait_for(condition, what, limit_s=60):
    deadline = time.monotonic() + limit_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited {limit_s} s for {what}."
        time.sleep(0.3)
    return found


@contextmanager
def process(command, log, **options):
    with log.open("w") as file:
        started = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT, **options)
    try:
        yield started
    finally:
        started.terminate()
        try:
            started.wait(20)
        except subprocess.TimeoutExpired:
            started.kill()
            started.wait()


@contextmanager
def running(folder):
    for name in ("state", "spool", "bin"):
        (folder / name).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = [probe.getsockname()[1] for probe in (one, two)]
    config, key = folder / "slurm.conf", folder / "munge.key"
    config.write_text(CONFIG.format(folder=folder, ports=ports, user=getpass.getuser(), partition=PARTITION))
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    # The executor drops SLURM_CONF inside a job, where Slurm's commands would then look for another cluster.
    scripts = {
        name: f'SLURM_CONF={shlex.quote(str(config))} exec {shutil.which(name, path=PATH)} "$@"'
        for name in ("srun", "scontrol")
    }
    scripts["sacctmgr"] = f"echo {ACCOUNT}"  # There is no accounting database to list accounts.
    for name, line in scripts.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / "bin" / name).chmod(0o755)
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "SNAKEMAKE_", "MLFLOW_TRACKING"))
    }
    env |= {"PATH": f"{folder / 'bin'}:{PATH}", "SLURM_CONF": str(config), "FLEETVEIL_SLURM_POLL_S": "1"}
    cluster = Cluster(env)
    # munged wants every folder above its socket open to all, which a private temporary folder is not.
    munged = ["munged", "--foreground", "--force", f"--key-file={key}", f"--socket={folder}/munge.socket"]
    munged += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("pid", "seed")]
    with ExitStack() as stack:

        def start(*command):
            stack.enter_context(process(command, folder / f"{command[0]}.log", env=env, cwd=folder))

        start(*munged)
        wait_for((folder / "munge.socket").exists, f"munged; see {folder}")
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_for(lambda: "idle" in cluster.ask("sinfo", "--format=%T").split(), f"the node; see {folder}")
        stack.callback(cluster.drain)
        yield cluster
