"""Masks drawn as shapes in LabelMe."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from bandwise.data import Array, InputError, check_limit
from bandwise.io.cubes.errors import reading_as
from bandwise.io.cubes.mask_size import Shape, check_mask_size

_UNLABELLED = ("_background_", "__ignore__")
_FARTHEST = 2**24  # pixels; beyond, Pillow's coordinates are inexact and then overflow


def read_labelme(path: Path, cube: Shape | None) -> tuple[Array, dict[int, str]]:
    """Later shapes cover earlier ones, as in LabelMe's own export. Classes are numbered by name."""
    with reading_as("a LabelMe file", path):
        check_limit("values in memory", path.stat().st_size, path)
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or not {"shapes", "imageWidth", "imageHeight"} <= document.keys():
            raise InputError(f"{path} lacks shapes, imageWidth or imageHeight. Save it again from LabelMe.")
        size = int(document["imageWidth"]), int(document["imageHeight"])
        check_mask_size(path, size[::-1], cube)
        labels = [str(shape["label"]).strip() for shape in document["shapes"]]
        names = sorted(set(labels) - set(_UNLABELLED))
        check_limit("classes", len(names), path)
        numbers = {name: number for number, name in enumerate(names, start=1)}
        picture = Image.new("L", size)
        for index, (shape, label) in enumerate(zip(document["shapes"], labels, strict=True), start=1):
            _draw(ImageDraw.Draw(picture), shape, numbers.get(label, 0), f"{path}, shape {index}")
    return np.asarray(picture), dict(enumerate(names, start=1))


def _draw(pen: ImageDraw.ImageDraw, shape: dict[str, Any], number: int, where: str) -> None:
    kind = shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    xs, ys = zip(*points, strict=True)
    if not all(abs(value) < _FARTHEST for value in xs + ys):
        raise InputError(f"{where} has a point far outside the image. Draw it again.")
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon(points, fill=number, outline=number)
    elif kind == "rectangle":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=number)
    elif kind == "circle":
        pen.circle(points[0], math.dist(*points), fill=number)
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=number)
    elif kind in ("point", "points"):
        pen.point(points, fill=number)
    else:
        raise InputError(f"{where} is of the type '{kind}'. Draw it as a polygon, rectangle or circle.")
