"""Protobuf records, a batch at once, by a schema that is either `.proto` text or a descriptor."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ptars
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from horocast.streams.events.faults import Fault, Faults
from horocast.streams.events.logical import Shape
from horocast.streams.events.values import Values
from horocast.streams.intake.schemas.registry import BadSchema, Schema

_SHAPE = Shape(empty_is_null=True)
_CONFIG = ptars.PtarsConfig(timestamp_unit="us", enum_repr="string")
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']\s*;""")
# Registries take these two, and Google's own, to be known, and do not list them as references.
_CONFLUENT = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
    """
    + "".join(
        f"extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
        for kind, name in (
            *(("File", "file"), ("Message", "message"), ("Field", "field")),
            *(("Enum", "enum"), ("EnumValue", "enum_value")),
        )
    ),
}


class ProtobufReader:
    def __init__(self, schema: Schema) -> None:
        self._texts = _CONFLUENT | schema.references
        self._files: dict[str, FileDescriptorProto] = {}  # each after those that it imports
        self._main = self._add("main schema", schema.text)
        pool = DescriptorPool()
        for file in self._files.values():
            pool.Add(file)
        self._pool = pool
        self._handlers = ptars.HandlerPool([pool.FindFileByName(self._main.name)], _CONFIG)

    def message_at(self, indexes: Sequence[int]) -> Any:
        """A message by its place in the file, its place within that one, and so on."""
        names, messages = [self._main.package], self._main.message_type
        for index in indexes:
            if not 0 <= index < len(messages):
                raise BadSchema(f"it has no message number {index}")
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

    def read(self, message: Any, payloads: list[bytes], faults: Faults) -> Values:
        decode = self._handlers.get_for_message(message).list_to_record_batch
        try:
            records = decode(payloads).to_struct_array()
        except ValueError:
            for row, payload in enumerate(payloads):
                try:
                    decode([payload])
                except ValueError as error:
                    faults[row] = Fault("malformed", str(error)[:300])
            sound = [b"" if row in faults else payload for row, payload in enumerate(payloads)]
            records = decode(sound).to_struct_array()
        return Values(records if len(records) else None, len(payloads), _SHAPE)

    def _add(self, name: str, text: str) -> FileDescriptorProto:
        try:
            file = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
        except ValueError:
            for imported in _IMPORT.findall(re.sub(r"(?m)^\s*//.*", "", text)):
                self._import(imported)
            file = self._compile(text)
        for imported in file.dependency:
            self._import(imported)
        file.name, self._files[name] = name, file
        return file

    def _import(self, name: str) -> None:
        if name in self._files:
            return
        module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
        if name in self._texts:
            self._add(name, self._texts.pop(name))
        elif re.fullmatch(r"google/(protobuf|type)/\w+\.proto", name) and find_spec(module):
            serialized = import_module(module).DESCRIPTOR.serialized_pb
            self._add(name, base64.b64encode(serialized).decode())
        else:
            raise BadSchema(f"it imports {name}, which is not among its references")

    def _compile(self, text: str) -> FileDescriptorProto:
        with tempfile.TemporaryDirectory(prefix="horocast-") as folder:
            known = FileDescriptorSet(file=self._files.values())
            Path(folder, "known").write_bytes(known.SerializeToString())
            Path(folder, "horocast.proto").write_text(text, "utf-8")
            protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=known"]
            done = subprocess.run(
                [*protoc, "-ocompiled", "horocast.proto"],
                cwd=folder,
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise BadSchema(done.stderr.strip().replace("horocast.proto:", "line "))
            return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
