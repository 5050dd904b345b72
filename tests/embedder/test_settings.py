import subprocess
import sys

import pytest

from horocast.embedder.settings import TrainSettings, WalkSettings


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (WalkSettings, "beta", 1.5),
        (WalkSettings, "alpha", float("nan")),
        (WalkSettings, "reverse_length", 80),
        (TrainSettings, "dim", 0),
        (TrainSettings, "walk_window", 11),
        (TrainSettings, "geometry", "sphere"),
    ],
)
def test_a_bad_setting_is_refused_by_its_flag(settings, name, value):
    with pytest.raises(ValueError, match="--" + name.replace("_", "-")):
        settings(**{name: value})


def test_the_cpu_path_never_imports_torch():
    script = (
        "import sys; from horocast.embedder import settings, trainer, walker;"
        "trainer.Trainer(settings.TrainSettings(), 0, device='cpu');"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
