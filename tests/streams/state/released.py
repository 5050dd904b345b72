"""What the release stored, and a way to put its killed service back on a broker."""

import io
import json
import tarfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from kafka import TopicPartition
from kafka.errors import KafkaError, NoError
from kafka.structs import OffsetAndMetadata

from benchmarks.harness.graphs import wait_for

FOLDER = Path(__file__).with_name("formats")
ABOUT = json.loads((FOLDER / "1.json").read_text())
SETTINGS, KILLED = ABOUT["settings"], ABOUT["scored from period"]


def unpack(folder):
    with tarfile.open(FOLDER / "1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def check_mrr(summaries, fixture):
    """Since the kill, no more than 1.0 below what the release went on to score."""
    scored = 100 * np.mean([summary["mrr"] for summary in summaries[KILLED:]])
    assert scored >= ABOUT["mrr"][fixture] - 1, (scored, ABOUT["mrr"][fixture])


def put_back(graph, fixtures, model):
    """Make the topics, the groups and the state folder as they were, with the same offsets."""
    kafka = msgspec.msgpack.decode((fixtures / f"{model}.kafka").read_bytes())
    topics = kafka["topics"]
    with graph.admin() as admin:
        configs = {name: _configs(name.partition(".")[2]) for name in topics}
        wanted = {name: {"num_partitions": 1, "configs": configs[name]} for name in topics}
        admin.create_topics(wanted, wait_for_metadata=True)
        ids = {topics[t["name"]]["id"]: t["topic_id"] for t in admin.describe_topics([*topics])}

        def with_new_ids(data):
            # A broker chooses its topics' ids, which the log and the checkpoints hold.
            for old, new in ids.items():
                data = data and data.replace(old.encode(), str(new).encode())
            return data

        with graph.producer(transactional_id=graph.topic("restorer"), retry_backoff_ms=5) as writer:
            writer.init_transactions()
            for name, topic in topics.items():
                records = [(at, key, with_new_ids(value)) for at, key, value in topic["records"]]
                if name.endswith((".events", ".queries")):
                    graph.produce([value for _, _, value in records], name.partition(".")[2])
                elif records:
                    _write(writer, name, records, topic["end"])
                    admin.delete_records(
                        {TopicPartition(name, 0): records[0][0]} if records[0][0] else {}
                    )
        for group, offsets in kafka["groups"].items():
            noted = {
                TopicPartition(t, 0): OffsetAndMetadata(at, note, -1) for t, at, note in offsets
            }
            wait_for(partial(_altered, admin, group, noted))
    for path in (fixtures / model).glob("*/*.npz"):
        members = dict(np.load(io.BytesIO(path.read_bytes())))
        members["tree"] = np.frombuffer(with_new_ids(members["tree"].tobytes()), np.uint8)
        (folder := graph.folder / "state" / path.parent.name).mkdir(parents=True)
        np.savez(folder / path.name, **members)


def _altered(admin, group, offsets):
    """A new broker takes a moment to have a coordinator."""
    with suppress(KafkaError):
        return set(admin.alter_group_offsets(group, offsets).values()) <= {NoError}


def _configs(kind):
    if kind.startswith("_"):
        return {"retention.ms": "-1"}
    return {"cleanup.policy": "compact"} if kind == "embeddings" else {}


def _write(writer, topic, records, end):
    """Each gap in the offsets is a transaction's marker. What had been trimmed is filled in."""
    trimmed = [(offset, b"", b"") for offset in range(records[0][0])]
    ends = [*(offset for offset, _, _ in (trimmed + records)[1:]), end]
    sent = []
    for (offset, key, value), following in zip(trimmed + records, ends, strict=True):
        if not sent:
            writer.begin_transaction()
        sent.append(writer.send(topic, value, key, partition=0))
        if following > offset + 1:
            writer.commit_transaction()
            assert sent[-1].get(60).offset == offset
            sent = []
