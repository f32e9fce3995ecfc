import pytest

from tests.data.folders import ROWS, build, write_folder


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    build(write_folder(root / "panoramas", ROWS), root / "data")
    return root / "data"
