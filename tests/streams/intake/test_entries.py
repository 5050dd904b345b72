from tests.streams.intake.driver import DAY, HOUR, Stream, edge


def test_each_edge_says_where_it_was_read_and_gives_its_id():
    stream = Stream(2).put(b"[]", edge("10:01", id="x")).put(edge("10:00"), partition=1).wait()
    (entry,) = (entry for entry in stream.entries if entry.edges)
    origins = entry.origins
    assert [origins.names[name] for name in origins.name] == ["t", "t"]
    assert (origins.partition.tolist(), origins.offset.tolist()) == ([1, 0], [0, 1])
    assert (entry.ids, entry.weights) == ([None, "x"], None)


def test_entries_are_behind_until_the_backlog_is_read_and_then_one_says_so():
    stream = Stream().put(*(edge(DAY + 60 * i) for i in range(200)), b"[]")
    stream.fetch(100).fetch(100)
    assert all(entry.behind for entry in stream.entries)
    stream.restart().wait()
    assert not stream.entries[-1].behind
    assert stream.closed()[0][0] * HOUR == 0
