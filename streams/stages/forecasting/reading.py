"""The one way to read a graph. It changes nothing, and any thread may use it."""

from horocast.streams.events.messages import Answer, Query, Reason, Records, Summary, Surprise
from horocast.streams.stages.forecasting import answering
from horocast.streams.stages.forecasting.exploring import Explorer
from horocast.streams.stages.forecasting.queries import read_queries
from horocast.streams.stages.forecasting.shared import Shared
from horocast.streams.stages.rendering import answer_records, reasons


class GraphReader:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self.settings = shared.settings
        self.nodes = Explorer(shared)

    @property
    def node_count(self) -> int:
        return self._shared.directory.count

    def relations(self) -> list[str]:
        return list(self._shared.directory.relation_names)

    def types(self) -> list[str]:
        return list(self._shared.directory.type_names)

    def summaries(self, limit: int) -> list[Summary]:
        """The latest, oldest first."""
        with self._shared.lock:
            return list(self._shared.summaries)[-limit:]

    def surprises(self, limit: int) -> list[Surprise]:
        """The latest, oldest first."""
        with self._shared.lock:
            return list(self._shared.surprises)[-limit:]

    def answer(self, queries: list[Query], period: int | None = None) -> list[Answer]:
        """`period` says when they are asked, if that is in a gap before the open period."""
        return answering.answer(self._shared, queries, period)

    def answer_records(self, values: list[bytes | None], period: int | None = None) -> Records:
        """One answer for each JSON query, good or bad."""
        read = read_queries(values)
        sound = iter(self.answer([each for each in read if isinstance(each, Query)], period))
        return answer_records(next(sound) if isinstance(each, Query) else each for each in read)

    def roles(self, name: str, kind: str) -> list[tuple[str, str]]:
        """Each end and relation at which a node has had events: as a source first, latest first."""
        shared, relations = self._shared, self.relations()
        if shared.model is None:
            return []
        from horocast.forecaster.roles import roles  # its kernels are slow to import

        with shared.lock:
            nodes = shared.directory.find(name, kind)
            had = roles(shared.model.moment(None).view, nodes[0], len(relations)) if nodes else []
        return [
            ("target" if directed % 2 else "source", relations[directed // 2])
            for directed in sorted(had, key=lambda directed: directed % 2)
        ]

    def recent_events(self, name: str, kind: str, limit: int) -> list[Reason]:
        """A node's events with those that it last met, by link and period, latest first."""
        shared = self._shared
        with shared.lock:
            nodes = shared.directory.find(name, kind)
            events = shared.model.recent_events(nodes[0], limit) if shared.model and nodes else []
            return reasons(shared.directory, self.settings.calendar, events)
