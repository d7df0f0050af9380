"""Masks drawn as shapes in LabelMe."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from bandwise.data import Array, InputError, check_limit
from bandwise.io.cubes.errors import reading_as

_UNLABELLED = ("_background_", "__ignore__")


def read_labelme(path: Path) -> tuple[Array, dict[int, str]]:
    """Later shapes cover earlier ones, as in LabelMe's own export. Classes are numbered by name."""
    with reading_as("a LabelMe file", path):
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or not {"shapes", "imageWidth", "imageHeight"} <= document.keys():
            raise InputError(f"{path} lacks shapes, imageWidth or imageHeight. Save it again from LabelMe.")
        size = int(document["imageWidth"]), int(document["imageHeight"])
        check_limit("values in memory", size[0] * size[1], path)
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
