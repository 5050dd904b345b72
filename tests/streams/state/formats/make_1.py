"""Makes 1.tar.xz and 1.json. Run it with commit c3067e6 on PYTHONPATH, never with later code.

Two things keep the archive small. The default model's optimiser is rounded to 8 bits before the
release goes on from it. ETH is 24 wide in place of 200, which its weights file records.
"""

import json
import random
import shutil
import tarfile
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
from click.testing import CliRunner
from streams.broker import LocalBroker

import horocast
from forecaster.eth.architecture import PRESETS
from horocast.cli import horocast as cli
from streams import checkpoints
from tests import graphs

DAYS, KILLED, EVENTS_A_DAY = 36, 20, 250
SETTINGS = {"interval": "1d", "threads": 1, "id_window": 20_000, "max_forecasts": 20}
KINDS = [
    *("events", "queries", "forecasts", "answers", "periods", "embeddings", "rejected"),
    *("_log", "_walks", "_deltas", "_vectors"),
]
ROLES = ("intake", "walker", "embedder", "forecaster")
METRICS = [("intake", "nodes"), ("intake", "repeats_total"), ("walker", "edges")]
METRICS += [("walker", "walks"), ("embedder", "events_total")]


def stamp(day, minute=0):
    moment = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(days=day, minutes=minute)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def shop():
    """Each day's records. People have habits, and mostly keep to one of four districts.

    They visit their three places in turn, so that weights that have learned do much better than
    weights that have not.
    """
    rng = random.Random(1)
    users = [*(f"user{n}" for n in range(58)), "São", "7"]
    items = [*(f"item{n}" for n in range(39)), "7"]
    choices = {"buys": items, "visits": items, "follows": users}
    habits = {
        (user, relation): rng.sample(targets[number % 4 :: 4], 3)
        for number, user in enumerate(users)
        for relation, targets in choices.items()
    }
    forgets, days = {9: "user11", KILLED + 1: "user12"}, []
    for day in range(DAYS):
        gone, adds = {name for when, name in forgets.items() if when < day}, []
        while len(adds) < EVENTS_A_DAY:
            source = rng.choice(users)
            (relation,) = rng.choices(list(choices), [3, 6, 1])
            (target,) = rng.choices(habits[source, relation], [7, 2, 1])
            if relation == "visits":
                target = habits[source, relation][day % 3]
            if rng.random() < 0.1:
                target = rng.choice(choices[relation])
            if not gone & {source, target}:
                kind = "user" if relation == "follows" else "item"
                adds.append(
                    {"source": source, "source_type": "user", "relation": relation}
                    | {"target": target, "target_type": kind, "time": stamp(day, len(adds))}
                    | {"id": f"{day}-{len(adds)}"}
                )
        evening = {"time": stamp(day, 1000)}
        triple = {name: value for name, value in adds[5].items() if name != "id"}
        days.append([*adds, adds[-1], triple | evening | {"op": "delete"}])
        if day >= 4:
            days[-1].append({"op": "delete", "id": f"{day - 4}-7"} | evening)
        if day in forgets:
            days[-1].append({"op": "forget", "source": forgets[day]} | evening)
    return days


def flat(days):
    return [record for day in days for record in day]


def mrr(summaries):
    return round(100 * float(np.mean([summary["mrr"] for summary in summaries])), 2)


def shorten(path):
    state = checkpoints.load(path)
    stage = state["pipeline"]["forecaster"] if "pipeline" in state else state["state"]
    for name, array in stage["forecaster"].items():
        if name.startswith("model/optimiser/") and array.dtype == np.float32:
            array.view(np.uint32)[...] = (array.view(np.uint32) + 0x8000) & 0xFFFF0000
    checkpoints.save(path, state)


def make_weights(out, days, model):
    with tempfile.TemporaryDirectory() as scratch:
        events = Path(scratch, "events.jsonl")
        events.write_text("\n".join(map(json.dumps, flat(days[:KILLED]))))
        path = Path(scratch, f"{model}.safetensors")
        arguments = ["train", events, "--interval=1d", "--threads=1", "--model", model]
        arguments += ["--valid-from", stamp(16), "--test-from", stamp(18), "--out", path]
        arguments += ["--epochs", 50 if model == "eth" else 3, "--patience=10"]
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        weights = shutil.copy(path, out)
    return frozen(days, model=model, weights=weights)


def frozen(days, **settings):
    graph = horocast.Graph(**SETTINGS, **settings, frozen=True)
    graph.feed(flat(days))
    graph.close()
    return mrr(graph.summaries[KILLED:])


def contents(graph):
    nodes, types, vectors = graph.embeddings()
    edges = graph.to_networkx().edges(data=True)
    return {
        "vectors": list(zip(types, nodes, vectors.tolist(), strict=True)),
        "edges": sorted([*s, edge["relation"], *o, edge["time"]] for s, o, edge in edges),
        "walks": graph.pipeline.walking.gauges()["walks"],
        "summaries": list(graph.summaries),
        "published": graph.published(),
        "links": {
            user: sorted(
                [candidate["type"], candidate["node"]]
                for candidate in graph.forecast(user, "buys", top=1000)["candidates"]
                if not candidate["new"]
            )
            for user in ("user0", "user1", "São")
        },
    }


def make_graph(out, days):
    """Saved halfway through a day."""
    graph = horocast.Graph(**SETTINGS)
    graph.feed(flat(days[:KILLED]) + days[KILLED][:100])
    graph.save(path := out / "graph.npz")
    shorten(path)
    graph = horocast.Graph.load(path)
    saved = contents(graph)
    graph.feed(rest := days[KILLED][100:] + flat(days[KILLED + 1 :]))
    graph.close()
    result = {"saved": saved, "rest": rest, "final": contents(graph)}
    (out / "graph.json").write_text(json.dumps(result))
    return mrr(graph.summaries[KILLED:])


def snapshot(graph):
    """The topics' committed records, and the groups' offsets."""
    with graph.admin() as admin:
        described = admin.describe_topics([graph.topic(kind) for kind in KINDS])
        groups = [f"{graph.prefix}.{name}-0" for name in (*ROLES, "queries")]
        groups += [f"{group}.kept" for group in groups[:4]]
        offsets = {group: admin.list_group_offsets({group: None})[group] for group in groups}
    topics = {
        topic["name"]: {
            "id": str(topic["topic_id"]),
            "records": [
                [record.offset, record.key, record.value]
                for record in graph.records(topic["name"].partition(".")[2])
            ],
        }
        for topic in described
    }
    for kind in KINDS:
        consumer, _ = graph._read[kind]
        (partition,) = consumer.assignment()
        topics[partition.topic]["end"] = consumer.end_offsets([partition])[partition]
    return {
        "topics": topics,
        "groups": {
            group: [[key.topic, at.offset, at.metadata] for key, at in found.items()]
            for group, found in offsets.items()
        },
    }


def until(graph, kind, count):
    graph.processes[-1].until(lambda: len(graph.records(kind)) >= count)


def make_service(out, days, model, address):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    flags += ["--model", model, "--checkpoint-every=1e12"]
    flags += ["--weights", out / "eth.safetensors"] if model == "eth" else []
    days = [
        [*records, f"bad {day}".encode(), {"op": "tick", "time": stamp(day + 1)}]
        for day, records in enumerate(days)
    ]
    query = {"source": "user0", "relation": "buys"}
    with (
        tempfile.TemporaryDirectory() as scratch,
        graphs.Graph(address, f"fixture-{model}", scratch) as graph,
    ):
        graph.create("events")
        graph.produce(flat(days[: KILLED - 1]))
        service = graph.serve(*flags)
        graph.until("periods", KILLED - 1)
        service.stop()
        for role in ROLES:
            *older, latest = sorted(Path(scratch, "state", f"{role}-0-of-1").glob("*.npz"))
            for path in older:
                path.unlink()
        shorten(latest)

        # One day is published but in no checkpoint, and a query is answered.
        service = graph.serve(*flags)
        graph.produce(days[KILLED - 1])
        graph.until("periods", KILLED)
        graph.produce([query | {"id": "answered"}], "queries")
        graph.until("answers", 1)
        service.kill()
        # The next is walked but not trained on, and the one after that is only in the log.
        for day, roles in ((KILLED, ("intake", "walker")), (KILLED + 1, ("intake",))):
            service = graph.serve(*flags, *(f"--role={role}" for role in roles))
            walked = len(graph.records("_walks"))
            graph.produce(days[day])
            until(graph, "rejected", day + 1)
            until(graph, "_walks", walked + ("walker" in roles))
            service.kill()
        graph.produce(days[KILLED + 2][:100])
        graph.produce([query | {"id": "waiting"}], "queries")
        (out / f"{model}.kafka").write_bytes(msgspec.msgpack.encode(snapshot(graph)))
        shutil.copytree(Path(scratch, "state"), out / model, ignore=shutil.ignore_patterns("lock"))

        service = graph.serve(*flags)
        graph.produce(rest := days[KILLED + 2][100:] + flat(days[KILLED + 3 :]))
        summaries = graph.until("periods", DAYS)
        vectors = {r.key.decode(): r.value for r in graph.records("embeddings")}
        result = {
            "rest": [graphs.encoded(record).decode() for record in rest],
            "summaries": summaries,
            "metrics": [[role, name, service.metric(name, role=role)] for role, name in METRICS],
            "vectors": {k: v and json.loads(v)["vector"] for k, v in vectors.items()},
        }
    (out / f"{model}.json").write_text(json.dumps(result))
    return mrr(summaries[KILLED:])


def main():
    PRESETS["icews14"] = replace(PRESETS["icews14"], dim=24)
    days, here = shop(), Path(__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        (out := Path(scratch, "out")).mkdir()
        (out / "events.json").write_text(json.dumps(flat(days)))
        scores = {f"frozen {model}": make_weights(out, days, model) for model in ("default", "eth")}
        scores["frozen default, with no weights"] = frozen(days)
        scores["graph"] = make_graph(out, days)
        with LocalBroker(0, Path(scratch, "kafka")) as broker:
            for model in ("default", "eth"):
                scores[f"service {model}"] = make_service(out, days, model, broker.address)
        with tarfile.open(here / "1.tar.xz", "w:xz", preset=9) as archive:
            archive.add(out, ".")
    about = {"settings": SETTINGS, "scored from period": KILLED, "mrr": scores}
    (here / "1.json").write_text(json.dumps(about, indent=1) + "\n")


if __name__ == "__main__":
    main()
