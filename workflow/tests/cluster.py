"""A real Slurm of one node, on loopback, with all its files in one folder."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

CLIENTS = ["sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sacct", "sacctmgr", "sshare"]
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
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
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
JobCompType=jobcomp/none
MinJobAge=3600
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.1)
    return found


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@contextmanager
def slurm(folder):
    """Gives an environment in which Slurm's commands reach this cluster, and no other."""
    config, host, user = folder / "slurm.conf", socket.gethostname().split(".")[0], getpass.getuser()
    config.write_text(CONFIG.format(host=host, user=user, folder=folder, ports=free_ports()))
    for name in ("bin", "state", "spool"):
        (folder / name).mkdir()
    # Snakemake's executor removes SLURM_CONF from the environment.
    for client in CLIENTS:
        script = f'#!/bin/sh\nSLURM_CONF={shlex.quote(str(config))} exec {shutil.which(client)} "$@"\n'
        (folder / "bin" / client).write_text(script)
        (folder / "bin" / client).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}:/usr/sbin"}

    def ask(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()

    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = subprocess.Popen(command, env=environment | {"SLURM_CONF": config}, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)

        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", 60)
        try:
            yield environment, ask
        finally:
            ask("scancel", "--user", user)
            wait_for(lambda: not ask("squeue", "--noheader"), 60)
