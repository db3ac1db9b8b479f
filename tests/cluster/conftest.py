import pytest

from tests import servers


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with servers.slurm(tmp_path_factory.mktemp("slurm")):
        yield


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = servers.S3(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        try:
            server.start()
            yield server
        finally:
            server.kill()
