"""Records that a schema registry describes: Avro, Protobuf and JSON Schema."""
