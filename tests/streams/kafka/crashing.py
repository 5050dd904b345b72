"""Launches Horocast so that it dies at a crash point: one for each file in the folder given."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from aiokafka import AIOKafkaProducer

from horocast.cli import main

points = Path(sys.argv[1])
commit, fsync = AIOKafkaProducer.commit_transaction, os.fsync


def crash_at(name):
    if (points / name).exists():
        (points / name).unlink()
        os.kill(os.getpid(), signal.SIGKILL)


async def committing(producer):
    transaction = producer._txn_manager
    role = transaction.transactional_id.rpartition(".")[2].partition("-")[0]
    # Every transaction has the role's progress.
    role = role if len(transaction._txn_partitions) > 1 else "nothing published"
    crash_at(f"{role}-before")
    while (points / f"{role}-held").exists():
        await asyncio.sleep(0.05)
    await commit(producer)
    crash_at(f"{role}-after")


def syncing(descriptor):
    if not any(points.glob("intake-*")):
        crash_at("checkpoint")
    fsync(descriptor)


AIOKafkaProducer.commit_transaction, os.fsync = committing, syncing
del sys.argv[1:5]  # the folder, and `python -m horocast`
main()
