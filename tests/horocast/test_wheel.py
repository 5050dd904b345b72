"""What an install outside the checkout gets."""

import zipfile

from hatchling.builders.wheel import WheelBuilder

from horocast.web.page import STATIC
from tests.horocast.pages import ROOT


def test_the_wheel_holds_the_page_the_pom_and_the_command(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(path) as wheel:
        names = set(wheel.namelist())
        (entry_points,) = (wheel.read(name) for name in names if name.endswith("entry_points.txt"))
        assert b"kafka_2.13" in wheel.read("horocast/streams/kafka/pom.xml")
    assert {f"horocast/web/static/{asset.name}" for asset in STATIC.iterdir()} <= names
    assert b"horocast = horocast.cli:main" in entry_points
    assert not [name for name in names if name.startswith("tests/") or "__pycache__" in name]
