"""The bytes of a model file: a standard ONNX model whose last metadata entry is a checksum."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import onnxruntime

from bandwise.data import InputError
from bandwise.data.threads import thread_count
from bandwise.runtime.metadata import ModelInfo

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 2  # the one that is written; every earlier one is read
# For each earlier format, the step that turns its description into the next format's.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: dict,  # format 2 only adds fields, whose defaults describe a model of format 1
}
FORMAT_KEY, INFO_KEY, CHECKSUM_KEY = "bandwise.format", "bandwise.info", "bandwise.sha256"

# Protobuf messages concatenate, so the checksum is one more `metadata_props` entry (field 14) behind the
# bytes that it covers. Checking it needs neither a protobuf parser nor the slow import of `onnx`.
_DIGEST_LENGTH = 64
_CHECKSUM_ENTRY = b"\x72\x53\x0a\x0f" + CHECKSUM_KEY.encode() + b"\x12\x40"


def seal(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    del model.metadata_props[:]
    model.metadata_props.add(key=FORMAT_KEY, value=str(FORMAT_VERSION))
    model.metadata_props.add(key=INFO_KEY, value=info.model_dump_json())
    body = model.SerializeToString()
    return body + _CHECKSUM_ENTRY + hashlib.sha256(body).hexdigest().encode()


def open_session(content: bytes, name: str, threads: int = 0) -> onnxruntime.InferenceSession:
    """An ONNX Runtime session on the cores that this process may use, or on `threads`."""
    onnxruntime.disable_telemetry_events()  # for Windows, and where it was imported before bandwise
    options = onnxruntime.SessionOptions()
    # Left to choose, it counts the machine's cores and pins threads to ones that this process may not use.
    options.intra_op_num_threads = threads or thread_count()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(
            f"{name} cannot be run by ONNX Runtime {onnxruntime.__version__} ({str(error)[:200]}). "
            "Upgrade bandwise and onnxruntime, or train the model again."
        ) from None


def unseal(content: bytes, name: str) -> tuple[onnxruntime.InferenceSession, ModelInfo]:
    """Check a file's bytes and open them."""
    body = content[: -len(_CHECKSUM_ENTRY) - _DIGEST_LENGTH]
    if content[len(body) :] != _CHECKSUM_ENTRY + hashlib.sha256(body).hexdigest().encode():
        raise _unsealed(content, name)
    _refuse_outside_files(content, name)
    session = open_session(content, name)
    properties = session.get_modelmeta().custom_metadata_map
    version = _readable_format(properties.get(FORMAT_KEY, ""), name)
    try:
        description = json.loads(properties.get(INFO_KEY, ""))
        for earlier in range(version, FORMAT_VERSION):
            description = MIGRATIONS[earlier](description)
        return session, ModelInfo.model_validate(description)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{name} is damaged: its description is incomplete. Train the model again."
        ) from None


def _readable_format(stated: str, name: str) -> int:
    version = int(stated) if stated.isdecimal() and len(stated) < 10 else 0
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has model format {version}, which is newer than this bandwise reads "
            f"(up to format {FORMAT_VERSION}). Upgrade bandwise."
        )
    if version < 1:
        raise InputError(
            f"{name} gives its model format as '{stated[:20]}', which no bandwise has written. "
            "Copy it again from where it was made, or train it again."
        )
    return version


def _unsealed(content: bytes, name: str) -> InputError:
    """Why a file has no valid checksum. A later format may seal its files in another way."""
    start = content.rfind(FORMAT_KEY.encode() + b"\x12")
    if start >= 0:
        length = start + len(FORMAT_KEY) + 1
        version = content[length + 1 : length + 1 + sum(content[length : length + 1])]
        if version.isdigit() and int(version) > FORMAT_VERSION:
            _readable_format(version.decode(), name)
    if b"bandwise" not in content[:32]:  # the producer's name comes first in the file
        return InputError(f"{name} is not a bandwise model. Give an .onnx file that `bandwise train` wrote.")
    return InputError(
        f"{name} is damaged, cut short or edited: its checksum does not match. "
        "Copy it again from where it was made, or train it again."
    )


def _refuse_outside_files(content: bytes, name: str) -> None:
    # A tensor stored outside the model has an `external_data` entry with the key "location".
    if b"\x0a\x08location\x12" in content:
        raise InputError(f"{name} points to other files, which a bandwise model never does. Train it again.")
