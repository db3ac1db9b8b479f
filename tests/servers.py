"""Real servers, started on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support import wait_until


def program(name):
    if not (found := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        (pytest.fail if os.environ.get("FOVEATE_REQUIRE_SERVERS") else pytest.skip)(
            f"{name} is not installed"
        )
    return found


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def daemon(log, name, *arguments):
    with log.open("a") as output:
        process = subprocess.Popen([program(name), *map(str, arguments)], stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES
"""


def slurm_says(*line):
    return subprocess.run(line, capture_output=True, text=True).stdout


@contextmanager
def slurm(folder):
    """One node with four slots."""
    host, log = socket.gethostname().split(".")[0], folder / "log"
    conf = SLURM_CONF.format(host=host, ports=free_ports(2), user=getpass.getuser(), folder=folder)
    (folder / "slurm.conf").write_text(conf)
    (folder / "munge.key").write_bytes(os.urandom(64))
    files = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "seed"}
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))
        options = (f"--{option}={folder / file}" for option, file in files.items())
        stack.enter_context(daemon(log, "munged", "--foreground", "--force", *options))
        wait_until((folder / "munge.socket").exists)
        for name in ("slurmctld", "slurmd"):
            stack.enter_context(daemon(log, name, "-D"))
        wait_until(lambda: "idle" in slurm_says("sinfo", "-h"), 30)
        yield
        slurm_says("scancel", "--me")


class S3:
    """SeaweedFS, which can be killed and started again on the same data."""

    def __init__(self, folder):
        self.folder, self.ports, self.running = folder, free_ports(8), ExitStack()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[6]}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        import s3fs

        names = (
            f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        )
        options = [f"{name}={port}" for name, port in zip(names, self.ports, strict=True)]
        options += "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0", "-master.raftHashicorp"
        options += (
            f"-dir={self.folder}",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=100",
            "-master.telemetry=false",
        )
        self.running.enter_context(daemon(self.folder / "log", "weed", "server", *options))

        def serves():
            try:
                socket.create_connection(("127.0.0.1", self.ports[6])).close()
                storage = s3fs.S3FileSystem(skip_instance_cache=True)
                storage.makedirs("bucket", exist_ok=True)
                storage.pipe_file("bucket/ready", b"yes")
            except OSError:
                return False
            return True

        wait_until(serves)

    def kill(self):
        self.running.close()
