"""What the Kafka clients raise, as one line that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

from aiokafka.errors import KafkaError as ClientError
from kafka.errors import KafkaError as AdminError

from horocast.streams.errors import HorocastError

KAFKA_ERRORS = (AdminError, ClientError, TimeoutError, ConnectionError)

_RIGHTS = "docs/operations.md lists the rights that Horocast needs"
_SILENT = "Kafka does not answer"
_TOO_LARGE = "a record is larger than its topic's max.message.bytes: raise that setting"
_REPLICAS = "too few replicas are in sync for the topic's min.insync.replicas"
# By the start of the class's name, which the two clients share.
_CAUSES = {
    "TopicAuthorizationFailed": f"this user lacks a right on a topic ({_RIGHTS})",
    "GroupAuthorizationFailed": f"this user lacks a right on a consumer group ({_RIGHTS})",
    "TransactionalIdAuthorizationFailed": f"this user may not use transactions ({_RIGHTS})",
    "ClusterAuthorizationFailed": f"this user lacks a right on the cluster ({_RIGHTS})",
    "SaslAuthenticationFailed": "Kafka no longer accepts this user's login",
    "MessageSizeTooLarge": _TOO_LARGE,
    "RecordListTooLarge": _TOO_LARGE,
    "NotEnoughReplicas": _REPLICAS,
    "IncompatibleBrokerVersion": "this Kafka is too old: Horocast needs 2.5 or later",
    "UnsupportedVersion": "this Kafka is too old: Horocast needs 2.5 or later",
    "InvalidTransactionTimeout": "the broker's transaction.max.timeout.ms must be 300000 or more",
    "CoordinatorNotAvailable": "Kafka has no coordinator for transactions or groups",
    "LeaderNotAvailable": "a partition has no leader",
    "NotLeaderForPartition": "a partition has no leader",
    "UnknownTopicOrPartition": "a topic does not exist",
    **dict.fromkeys(("KafkaConnection", "KafkaTimeout", "RequestTimedOut", "Timeout"), _SILENT),
    **dict.fromkeys(("NodeNotReady", "NoBrokersAvailable", "Connection"), _SILENT),
}


def root_cause(error: BaseException) -> BaseException:
    """aiokafka wraps what ends its sender in an error that says nothing."""
    wrapped = type(error) is ClientError and error.__cause__
    return root_cause(wrapped) if wrapped else error


def is_permanent(error: BaseException) -> bool:
    """aiokafka's own flag is false for several errors that a change of leader causes."""
    return any(word in type(error).__name__ for word in ("Auth", "Version", "InvalidTopic"))


def explain(error: BaseException) -> str:
    error = root_cause(error)
    name = type(error).__name__
    details = " ".join(str(error.args[0]).split())[:200] if error.args else ""
    said = f"{name}: {details}" if details else name
    cause = next((text for start, text in _CAUSES.items() if name.startswith(start)), None)
    return f"{cause} [{said}]" if cause else said


@contextmanager
def kafka_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except KAFKA_ERRORS as error:
        raise HorocastError(f"{doing}: {explain(error)}") from None


def gap_error(topic: str, partition: int, problem: str) -> HorocastError:
    return HorocastError(
        f"partition {partition} of {topic} {problem}, so records may have been lost. "
        "For a topic of events, --accept-gap carries on without them"
    )
