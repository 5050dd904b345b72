"""The most that one record, or one graph, may hold. Past a limit the record is refused."""

RECORD_BYTES = 1 << 20
NESTING = 200
NAME_LENGTH = 4096
RELATIONS = 10_000
TYPES = 1_000
TOP = 1_000
OUTPUT_BYTES = 900_000  # under what a broker takes by default
