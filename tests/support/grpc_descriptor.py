"""Builds the descriptor set that protoc --include_imports would write for one small service."""

from google.api import annotations_pb2, http_pb2
from google.protobuf import descriptor_pb2


def descriptor_set(service, methods, *, include_imports=True, comment=None):
    """`service` is a full name. `methods` maps each name to None or to (verb, path template)."""
    package, _, name = service.rpartition(".")
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{name.lower()}.proto",
        package=package,
        syntax="proto3",
        dependency=[annotations_pb2.DESCRIPTOR.name],
    )
    message = file.message_type.add(name="Message")
    message.field.add(name="id", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
    message_type = f".{package}.Message"
    described = file.service.add(name=name)
    for method_name, binding in methods.items():
        method = described.method.add(
            name=method_name, input_type=message_type, output_type=message_type
        )
        if binding:
            setattr(method.options.Extensions[annotations_pb2.http], *binding)
    if comment:
        file.source_code_info.location.add(path=[6, 0], span=[1, 0, 1], leading_comments=comment)
    files = descriptor_pb2.FileDescriptorSet()
    if include_imports:
        for module in (http_pb2, descriptor_pb2, annotations_pb2):
            files.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    files.file.append(file)
    return files.SerializeToString()
