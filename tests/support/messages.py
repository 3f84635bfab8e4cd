"""Protobuf types by protoc, random messages of them, and their leaves as the library has them."""

import subprocess
import sys

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor as F


def protoc(source, *flags):
    """The descriptor set of a file."""
    out = source.with_suffix(".pb")
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{source.parent}", f"-o{out}"]
    subprocess.run([*command, *flags, source], check=True)
    return out


def message_class(descriptor_set, name):
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set.read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def is_map(field):
    return bool(field.message_type) and field.message_type.GetOptions().map_entry


def scalar(field, rng):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    bits = 32 if field.cpp_type in (F.CPPTYPE_INT32, F.CPPTYPE_UINT32) else 64
    number = rng.getrandbits(rng.choice([1, 7, bits - 1]))
    text = rng.choice(["", "a", "b", "größe"])
    return {
        F.CPPTYPE_INT32: rng.choice([number, ~number]),
        F.CPPTYPE_INT64: rng.choice([number, ~number]),
        F.CPPTYPE_UINT32: 2 * number,
        F.CPPTYPE_UINT64: 2 * number,
        F.CPPTYPE_FLOAT: rng.randrange(-9, 9) / 4,
        F.CPPTYPE_DOUBLE: rng.random(),
        F.CPPTYPE_BOOL: rng.random() < 0.5,
        F.CPPTYPE_STRING: text if field.type == F.TYPE_STRING else b"\xff" * len(text),
    }[field.cpp_type]


def fill(message, rng, depth=0):
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.4 + 0.15 * depth:
            continue
        value = getattr(message, field.name)
        for _ in range(rng.choice([1, 2, 5]) if field.is_repeated else 1):
            if is_map(field):
                key, item = field.message_type.fields
                if item.message_type:
                    fill(value[scalar(key, rng)], rng, depth + 1)
                else:
                    value[scalar(key, rng)] = scalar(item, rng)
            elif field.message_type:
                fill(value.add() if field.is_repeated else value, rng, depth + 1)
            elif field.is_repeated:
                value.append(scalar(field, rng))
            else:
                setattr(message, field.name, scalar(field, rng))
    return message


def stays_serialized(kind, path):
    return kind in path or not kind.fields


def nested(message, path=()):
    """Dicts, with `None` for an absent message or choice. A map is a dict too."""
    path = (*path, message.DESCRIPTOR)

    def item(field, value):
        if not field.message_type or stays_serialized(field.message_type, path):
            return value
        return nested(value, path)

    def member(field):
        value = getattr(message, field.name)
        if is_map(field):
            return {key: item(field.message_type.fields[1], value[key]) for key in value}
        if field.is_repeated:
            return [item(field, it) for it in value]
        is_absent = (field.message_type or field.containing_oneof) and not message.HasField(
            field.name
        )
        return None if is_absent else item(field, value)

    return {field.name: member(field) for field in message.DESCRIPTOR.fields}


def comparable(record, cls, path=()):
    """One of our nested records in the form of `nested`."""
    kind = getattr(cls, "DESCRIPTOR", cls)
    path = (*path, kind)

    def item(field, value):
        if not field.message_type or value is None:
            return value
        if stays_serialized(field.message_type, path):
            return message_factory.GetMessageClass(field.message_type).FromString(value)
        return comparable(value, field.message_type, path)

    def member(field, value):
        if is_map(field):
            pairs = [tuple(it.values()) if isinstance(it, dict) else it for it in value]
            assert len(dict(pairs)) == len(pairs)
            return {key: item(field.message_type.fields[1], it) for key, it in pairs}
        return [item(field, it) for it in value] if field.is_repeated else item(field, value)

    return {field.name: member(field, record[field.name]) for field in kind.fields}


def leaf(value, name):
    """What a flat field has of a nested record."""
    if value is None or not name:
        return value
    if isinstance(value, list):
        return [leaf(it, name) for it in value]
    first, _, rest = name.partition("/")
    return leaf(value[first], rest)
