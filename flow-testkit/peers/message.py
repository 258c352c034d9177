"""A protobuf message with a field of each kind. It is built here, so that no compiler is needed."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

SCALARS = {
    "bool": True,
    "int32": -7,
    "sint64": -(2**63),
    "uint64": 2**64 - 1,
    "fixed32": 2**32 - 1,
    "float": 1.5,
    "double": 0.1,
    "string": "é東𝄞",
    "bytes": b"\0\xff",
}
FIELDS = " ".join(
    f'field {{ name: "a_{kind}" number: {number} label: LABEL_OPTIONAL type: TYPE_{kind.upper()} }}'
    for number, kind in enumerate(SCALARS, 1)
)
FILE = f"""
    name: "row.proto" package: "peer" syntax: "proto3"
    enum_type {{ name: "Kind" value {{ name: "NONE" number: 0 }} value {{ name: "CARD" number: 1 }} }}
    message_type {{ name: "Stop" field {{ name: "n" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 }} }}
    message_type {{
        name: "Row" {FIELDS}
        field {{ name: "kind" number: 20 label: LABEL_OPTIONAL type: TYPE_ENUM type_name: ".peer.Kind" }}
        field {{ name: "stops" number: 21 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".peer.Stop" }}
    }}
"""

descriptor_pool.Default().Add(text_format.Parse(FILE, descriptor_pb2.FileDescriptorProto()))
Row = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("peer.Row"))
FULL = Row(kind="CARD", stops=[{"n": 1}], **{f"a_{kind}": value for kind, value in SCALARS.items()})
