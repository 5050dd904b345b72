import pytest

from tests.streams.state import released


@pytest.fixture(scope="session")
def fixtures(tmp_path_factory):
    """A folder of what commit c3067e6 stored. formats/make_1.py says what each file is."""
    return released.unpack(tmp_path_factory.mktemp("released"))
