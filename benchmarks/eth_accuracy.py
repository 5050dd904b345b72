"""The paper's Tables 2 and 3: `horocast train --model eth` on each benchmark and variant."""

import argparse
import io
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

from horocast.cli import horocast
from horocast.forecaster.eth import learner
from horocast.forecaster.eth.architecture import ABLATIONS

# Variants that turn off the savings that change a training step's result.
WITHOUT = {"float32": {"has_bfloat16": lambda device: False}}
WITHOUT["plain"] = WITHOUT["float32"] | {"IDLE_SAMPLE": sys.maxsize}


def train(folder, variant, out, flags):
    split = json.loads((folder / "split.json").read_text())
    valid, test = str(split["first_valid_time"]), str(split["first_test_time"])
    command = [
        *("train", str(folder / "events.csv.gz"), "--interval", "1" if valid.isdigit() else "1d"),
        *("--valid-from", valid, "--test-from", test, "--model", "eth", "--preset", folder.name),
        *("--out", str(out / f"{folder.name}.{variant}.weights"), *flags),
        *(("--ablation", variant) if variant in ABLATIONS else ()),
    ]
    with (
        patch.dict(vars(learner), WITHOUT.get(variant, {})),
        redirect_stdout(io.StringIO()) as text,
    ):
        horocast(command, standalone_mode=False)
    return json.loads(text.getvalue())


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `train`.")
    parser.add_argument(
        "folders", nargs="+", type=Path, help="named as a preset; with events.csv.gz and split.json"
    )
    parser.add_argument(
        "--variants",
        nargs="+",
        default=["whole"],
        choices=["whole", *WITHOUT, *ABLATIONS],
        help="plain trains in float32 against every node, as in eth_speed.py",
    )
    parser.add_argument("--out", type=Path, required=True, help="a folder for weights; runs resume")
    arguments, flags = parser.parse_known_args()
    arguments.out.mkdir(exist_ok=True)
    for folder in arguments.folders:
        for variant in arguments.variants:
            start = time.perf_counter()
            result = train(folder, variant, arguments.out, flags)
            print(
                f"{folder.name:11}{variant:13}epoch {result['best_epoch']} of {result['epochs']},",
                f"valid {100 * result['valid_mrr']:.2f}, test",
                *(f"{100 * value:.2f}" for value in result["test"].values()),
                f"({time.perf_counter() - start:.0f} s)",
                flush=True,
            )


if __name__ == "__main__":
    main()
