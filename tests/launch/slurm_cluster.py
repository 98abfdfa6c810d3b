"""A real Slurm of one node, in namespaces of its own: its only network is its own loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.runs import finish, start, wait_for

_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=localhost NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=localhost Default=YES State=UP
"""
# Slurm resolves no name on a host whose only address is 127.0.0.1.
_DAEMONS = "ip link set lo up; ip address add 127.0.0.2/8 dev lo; slurmctld -D & slurmd -D & wait"
_ALONE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]


@contextmanager
def slurm_cluster(folder):
    """Yield `start` for commands on the cluster."""
    programs = all(map(shutil.which, ["slurmctld", "slurmd", "srun", "unshare", "ip"]))
    if not programs or subprocess.run([*_ALONE, "true"], capture_output=True).returncode:
        pytest.skip("needs slurmctld, slurmd, srun and the right to make namespaces")
    conf = Path(folder, "slurm.conf")
    conf.write_text(_CONF.format(host=socket.gethostname().partition(".")[0], folder=folder))
    daemons = subprocess.Popen(
        [*_ALONE, "sh", "-c", _DAEMONS],
        env=os.environ | dict(SLURM_CONF=str(conf)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def run(*command, **kwargs):
        inside = ["nsenter", f"--target={daemons.pid}", "--net"]
        return start(*inside, *command, SLURM_CONF=str(conf), **kwargs)

    try:
        wait_for(Path(folder, "slurmd.log").exists, 60)
        wait_for(lambda: "idle\n" in finish(run("sinfo", "--format=%T")), 60)
        yield run
    finally:
        daemons.kill()
        daemons.wait()
