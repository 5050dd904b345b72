"""A backtest's results as tables on a terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table

_SPLITS, _LINKS = ("valid", "test"), ("all", "repeated", "new")


def _table(title: str, labels: tuple[str, ...], metrics: Any) -> Table:
    table = Table(*labels, title=title)
    for name in metrics:
        heading = name.replace("_at_", "@").capitalize()
        table.add_column(
            heading.upper() if name[:3] in ("mrr", "ndc", "auc") else heading, justify="right"
        )
    return table


def _cells(metrics: dict[str, Any]) -> list[str]:
    return [
        "-" if value is None else f"{value:,}" if name == "queries" else f"{100 * value:.2f}"
        for name, value in metrics.items()
    ]


def show(result: dict[str, Any]) -> None:
    console = Console()
    for split in (split for split in _SPLITS if split in result):
        runs = {name: found for name, found in result[split].items() if name != "baseline"}
        title = (
            f"{split}, from {result[f'{split}_from']}; the baseline to beat is {result['baseline']}"
        )
        table = _table(title, ("links", "model"), result[split]["baseline"]["all"])
        for links in _LINKS:
            for name in sorted(runs, key=lambda name: name not in ("online", "frozen")):
                table.add_row(links, name, *_cells(runs[name][links]))
            table.add_section()
        console.print(table)
    for kind, found in result.get("surprises", {}).items():
        title = f"{found['odd']:,} {kind} events among {found['events']:,}"
        table = _table(title, ("score",), found["surprise"])
        for name in ("surprise", "never_seen_before"):
            table.add_row(name.replace("_", " "), *_cells(found[name]))
        console.print(table)
    if result["rejected"]:
        console.print(f"{result['rejected']:,} rows were refused.")
