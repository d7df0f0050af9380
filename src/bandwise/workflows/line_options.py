"""The options that connect `sort` and `record` to a machine, and the TOML file that can hold all of theirs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import BeforeValidator, Field

from bandwise.data import InputError, unknown_name
from bandwise.data.errors import placed
from bandwise.io.toml_file import read_toml
from bandwise.line.camera import CameraSettings, camera_named
from bandwise.line.valves import Aim, Send, Timing
from bandwise.workflows.keywords import Chosen, keywords
from bandwise.workflows.options import File

ARGUMENTS = ("model", "source", "output")  # of `sort`, which a file can give too


def _pairs(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: str(part).lower() if isinstance(part, bool) else part for name, part in value.items()}
    pairs = [str(text).partition("=") for text in ([value] if isinstance(value, str) else value)]
    if not all(name and part for name, _, part in pairs):
        raise ValueError("write it as NAME=VALUE, such as Height=224")
    return {name.strip(): part.strip() for name, _, part in pairs}


class CameraOptions(TypedDict, total=False):
    config: Annotated[File, "A TOML file of settings. Options that are given here win."]
    exposure: Annotated[float | None, Field(gt=0), "For a camera: the exposure in microseconds."]
    pixel_format: Annotated[str | None, "For a camera: an unpacked monochrome format, such as Mono12."]
    feature: Annotated[
        dict[str, str] | Mapping[str, Any] | Sequence[str],
        BeforeValidator(_pairs),
        Field({}),
        "For a camera: any GenICam feature, as in Height=224; repeatable.",
    ]


class ConnectionOptions(TypedDict, total=False):
    valves: Annotated[int | None, Field(ge=1), "How many valves share the width of the line."]
    delay: Annotated[
        int | None, Field(ge=0, le=2**40), "From the camera to the valves, in lines or in encoder counts."
    ]
    eject: Annotated[str | Send | None, "Where the valves' states go, as udp://HOST:PORT."]
    aim: Annotated[Aim, Field("box"), "Blow at the rectangle around an object, its outline or its centre."]
    margin: Annotated[int, Field(0, ge=0), "Open sooner and close later by this much, in the delay's unit."]
    side_margin: Annotated[int, Field(0, ge=0), "Also open the valves within this many pixels on each side."]
    timing: Annotated[
        Timing,
        Field("settled"),
        "Send a state once it is settled, early with each verdict, or when it is due.",
    ]
    modbus: Annotated[str | None, "Serve the state over Modbus TCP: a port on loopback, or HOST:PORT."]
    monitor: Annotated[File, "Keep this file (.json) up to date, for the operator's screen in the app."]
    keep_rejects: Annotated[File, "Save the rejected objects' cubes in this folder."]
    keep_size: Annotated[float, Field(1000.0, gt=0), "Stop saving them when the folder holds this many MB."]
    reload: Annotated[
        bool, Field(False), "Take up the model and the references again when their files change."
    ]


def camera_settings(name: str, chosen: Chosen) -> CameraSettings:
    return chosen.fill(CameraSettings, name=name, features=chosen["feature"])


def with_config(options: type, given: Mapping[str, Any], others: type | None = None) -> dict[str, Any]:
    """What was given, over what its `config` file says. None counts as not given.

    The file's keys are options' names, or `ARGUMENTS`. With `others`, it may also hold those options, which are
    left out, as are the model and the output. Its paths start from its own folder.
    """
    stated = {name: value for name, value in given.items() if value is not None}
    if "config" not in stated:
        return stated
    path, own = Path(stated["config"]), keywords(options)
    known = {**own, **(keywords(others) if others else {})}
    settings: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        name = key.replace("-", "_")
        if name == "config" or (name not in known and name not in ARGUMENTS):
            raise unknown_name("setting", key, [*ARGUMENTS, *known], path)
        if name in ARGUMENTS:
            if not isinstance(value, str):
                raise InputError(f'{path}: write {name} as text, in quotes: {name} = "..."')
            is_path = value != "-" and camera_named(value) is None
            settings[name] = path.parent / value if is_path else value
        else:
            with placed(path):
                checked = known[name].checked(value)
            settings[name] = path.parent / checked if isinstance(checked, Path) else value
    wanted = {*own, "source"} if others else {*known, *ARGUMENTS}
    return {name: value for name, value in settings.items() if name in wanted} | stated
