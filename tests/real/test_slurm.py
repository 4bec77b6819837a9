"""A remote teammate placed by a real one-node Slurm. The make target runs it with only loopback."""

import getpass
import os
import socket
import subprocess

from swarm.testing import call
from world import BIN, free_port, until


def start_slurm(world):
    folder, node, user = world.root / "slurm", socket.gethostname().split(".")[0], getpass.getuser()
    folder.mkdir(mode=0o755)
    world.root.chmod(0o755)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    settings = f"""ClusterName=swarm SlurmctldHost={node}(127.0.0.1) SlurmctldPort={free_port()}
        SlurmdPort={free_port()} SlurmUser={user} SlurmdUser={user} AuthType=auth/munge AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}/spool SlurmctldPidFile={folder}/ctld.pid SlurmdPidFile={folder}/d.pid MpiDefault=none
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/none ReturnToService=2
        SelectType=select/cons_tres SlurmdParameters=config_overrides""".split()
    settings += [f"NodeName={node} NodeAddr=127.0.0.1 CPUs=4", f"PartitionName=all Nodes={node} Default=YES State=UP"]
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    world.env |= {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": world.env["PATH"] + ":/usr/sbin"}
    # Slurm resolves addresses with AI_ADDRCONFIG, which wants one besides 127.0.0.1.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], env=world.env, check=True)
    files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed")]
    world.own(
        subprocess.Popen(["munged", "--foreground", "--force", f"--socket={folder}/munge", *files], env=world.env)
    )
    until((folder / "munge").exists)
    for daemon in ("slurmctld", "slurmd"):
        world.own(subprocess.Popen([daemon, "-D"], env=world.env))
    until(lambda: slurm(world, "sinfo", "-h", "-o", "%t") == "idle")


def slurm(world, *command):
    return subprocess.run(command, env=world.env, capture_output=True, text=True).stdout.strip()


def test_srun_places_a_teammates_tools(world):
    start_slurm(world)
    (world.root / "swarm").mkdir()
    host = f'[hosts.cluster]\nlaunch = "srun --quiet --unbuffered --ntasks=1"\nswarm = "{BIN}/swarm"\ntimeout = 60\n'
    (world.root / "swarm/config.toml").write_text(host)
    world.model.script(
        "alice",
        call("Write", file_path="a", content="é\n")
        + call("Bash", command="cat a; echo $SLURM_JOB_ID $(grep -c ANTHROPIC /proc/$PPID/environ)"),
    )
    world.swarm("create", "--mode", "bypassPermissions")
    world.swarm("spawn", "alice", "Go", "--on", "cluster")
    text, job, keys = world.calls("alice", 2).results[1]["content"].split()
    assert (text, keys) == ("é", "0") and job in slurm(world, "squeue", "-h", "-o", "%i").split()
    world.swarm("shutdown")
    until(lambda: slurm(world, "squeue", "-h") == "")
