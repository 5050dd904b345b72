"""Each output's record as one line for a terminal."""

from collections.abc import Callable
from typing import Any

from horocast.commands.terminal import plain
from horocast.streams.events import messages

Json = dict[str, Any]
_CANDIDATES = 3


def forecast_line(forecast: Json) -> str:
    likeliest = sorted(forecast["candidates"], key=lambda c: -c["probability"])[:_CANDIDATES]
    best = (f"{c['node']} {c['probability']:.0%}" for c in likeliest)
    return plain(f"{forecast['source']} {forecast['relation']} → {', '.join(best)}")


def summary_line(summary: Json) -> str:
    line = f"{summary['period']['start']}  {summary['events']:>7,} events"
    if summary["late"]:
        line += f" ({summary['late']:,} late)"
    if summary["mrr"] is not None:
        baseline = summary.get("baseline") or "recurrence"
        line += f"  MRR {summary['mrr']:.3f} ({baseline} {summary['baseline_mrr']:.3f})"
    return f"{line}  {summary['next_forecasts']:,} forecasts"


def surprise_line(surprise: Json) -> str:
    line = "{source} {relation} → {target}".format_map(surprise)
    if "weight" in surprise:
        line += f" ({surprise['weight']:,})"
    reasons = (reason.replace("_", " ") for reason in surprise["reasons"])
    line += "  " + ", ".join([f"{surprise['surprise']:.1f} bits", *reasons])
    return plain(f"{line}  [{surprise['id']}]" if "id" in surprise else line)


def _answer_line(answer: Json) -> str:
    if "error" in answer:
        return plain(f"{answer['id']}  error: {answer['error']['message']}")
    best = ", ".join(f"{c['node']} {c['score']:.0%}" for c in answer["candidates"][:_CANDIDATES])
    if "source" in answer:
        return plain(f"{answer['id']}  {answer['source']} {answer['relation']} → {best}")
    return plain(f"{answer['id']}  {best} {answer['relation']} → {answer['target']}")


def _embedding_line(embedding: Json) -> str:
    vector = embedding["vector"]
    said = " ".join(f"{value:+.3f}" for value in vector[:6]) + " …" if vector else "removed"
    return plain(f"{embedding['node']} ({embedding['type']})  {said}")


def _rejected_line(row: Json) -> str:
    return plain(f"{row['topic']}, offset {row.get('offset')}: {row['message']}")


LINES: dict[str, Callable[[Json], str]] = {
    messages.FORECASTS: lambda record: f"{record['period']['start']}  {forecast_line(record)}",
    messages.SURPRISES: lambda record: f"{record['time']}  {surprise_line(record)}",
    messages.ANSWERS: _answer_line,
    messages.PERIODS: summary_line,
    messages.EMBEDDINGS: _embedding_line,
    messages.REJECTED: _rejected_line,
}
