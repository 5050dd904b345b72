"""`horocast embed`"""

import warnings
from pathlib import Path
from typing import Any

import click

from horocast.commands import options
from horocast.commands.options import option
from horocast.commands.terminal import plain, progress, report
from horocast.embedder.settings import TrainSettings, WalkSettings
from horocast.streams.errors import HorocastError
from horocast.streams.settings import ComputeSettings, StreamSettings

_STREAM = ("interval", "timezone", "horizon", "id_window", "max_nodes")
_SHOWN = 5


@click.command("embed")
@click.argument("files", nargs=-1, required=True)
@option(
    "--export",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the vectors: as Parquet to a .parquet file, else as word2vec text.",
)
@option("--neighbours", metavar="NAME", help="List the nodes nearest to this one.")
@option("--node-type", help="That node's type, if its name has several.")
@option("--of-type", metavar="TYPE", help="List only neighbours of this type.")
@option("--top", type=click.IntRange(1), default=10, help="How many neighbours.")
@option("--evaluate", is_flag=True, help="Score temporal link prediction and node classification.")
@option("--snapshots", type=click.IntRange(1), default=10, help="Spans that --evaluate predicts.")
@options.config_option
@options.mapping_options
@options.settings_options(StreamSettings, only=_STREAM)
@options.settings_options(ComputeSettings, TrainSettings, WalkSettings)
def command(
    files: tuple[str, ...],
    export: Path | None,
    neighbours: str | None,
    evaluate: bool,
    **values: Any,
) -> None:
    """Embed the events in FILES, with no forecaster. `-` is standard input."""
    if not (export or neighbours or evaluate):
        raise click.UsageError("Give --export, --neighbours or --evaluate.")
    if export and not export.parent.is_dir():
        raise HorocastError(f"--export: there is no folder {export.parent}")

    from horocast.api.graph import Graph, RefusedRows
    from horocast.api.settings import SETTINGS
    from horocast.embedder.export import write_parquet, write_word2vec
    from horocast.streams.files.reader import read_events

    graph = Graph(model="none", **{name: values[name] for name in SETTINGS.keys() & values.keys()})
    with read_events(files, options.mapping_of(values), graph.settings.calendar) as events:
        with progress("Embedding", events.rows) as advance, warnings.catch_warnings():
            warnings.simplefilter("ignore", RefusedRows)
            graph.learn_files(events, advance)
        for row in graph.refused[:_SHOWN]:
            click.echo(plain(f"{row['file']}, line {row['line']}: {row['message']}"), err=True)
        embeddings = graph.embeddings()
        if not embeddings.nodes:
            raise HorocastError("there are no events to embed")
        result: dict[str, Any] = {
            "events": sum(summary["events"] for summary in graph.summaries),
            "nodes": len(embeddings.nodes),
            "rejected": len(graph.refused),
        }
        if export:
            write = write_parquet if export.suffix.lower() == ".parquet" else write_word2vec
            write(export, *embeddings)
            result["export"] = str(export)
        if neighbours:
            result["neighbours"] = graph.neighbours(
                neighbours, values["node_type"], values["top"], values["of_type"]
            )
        if evaluate:
            from horocast.offline import embedding_scores

            result["links"] = embedding_scores.links(events, graph.settings, values["snapshots"])
            result["classes"] = embedding_scores.classes(embeddings, graph.settings)
    report(result, "\n".join(_lines(result)))


def _lines(result: dict[str, Any]) -> list[str]:
    lines = [
        "{events:,} events gave {nodes:,} vectors; {rejected:,} rows were rejected.".format(
            **result
        )
    ]
    if "export" in result:
        lines.append(f"Wrote {plain(result['export'])}")
    if "neighbours" in result:
        lines += ["", "distance  node"]
        for near in result["neighbours"]:
            lines.append(plain("{distance:8.4f}  {node} ({type})".format(**near)))
    if links := result.get("links"):
        row = "{:<28}{:>10}{:>10}{:>10}".format
        lines += ["", "Link prediction: AUC against two kinds of false edges"]
        lines.append(row("snapshot from", "edges", "uniform", "shuffled"))
        for each in (*links["snapshots"], {**links, "time": "mean"}):
            scores = (f"{each[k]:.3f}" if each["edges"] else "-" for k in ("uniform", "shuffled"))
            lines.append(row(each["time"], f"{each['edges']:,}", *scores))
        classes = result["classes"]
        scored = classes and "macro F1 {macro_f1:.3f}, micro F1 {micro_f1:.3f}".format(**classes)
        lines += ["", f"Node classification by type: {scored or 'too few nodes of a second type'}"]
    return lines
