"""Pictures of cubes: numbered objects, maps of classes or quantities, and their legends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from PIL import Image, ImageColor, ImageDraw, ImageFont

from bandwise.data import Array
from bandwise.data.wording import short
from bandwise.report.palette import class_colours

if TYPE_CHECKING:
    from bandwise.imaging.objects import Objects
    from bandwise.runtime.cube_map import ClassMap, ValueMap
    from bandwise.runtime.metadata import Quantity

UNKNOWN_COLOUR = (150, 150, 150)
OUTLINE_COLOUR = (255, 230, 0)
REJECTED_COLOUR = (255, 40, 40)
VIRIDIS = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))  # at even steps
BAR_HEIGHT, BAR_ROOM = 300, 170
SHOWN_SIDE = 900  # a smaller image is enlarged by whole steps, up to this
MOST_SHOWN_PIXELS = 2**23
MOST_NUMBERED = 2000
THUMBNAIL_SIDE, CAPTION_WIDTH = 400, 140
TEXT_SIZE, ROW_HEIGHT, MARGIN, LEGEND_ROWS = 15, 24, 14, 36


def png(image: Image.Image | Array) -> bytes:
    buffer = BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        buffer, "PNG", compress_level=1
    )
    return buffer.getvalue()


def map_colours(found: ClassMap) -> Array:
    """Red, green and blue for each value of a map. Classes that were painted in colours keep them."""
    painted = all(re.fullmatch("#(?!0{6})[0-9a-f]{6}", name) for name in found.classes)
    shown = found.classes if painted else class_colours(len(found.classes))
    colours = np.zeros((int(found.values.max()) + 1, 3), np.uint8)
    colours[found.values] = [*map(ImageColor.getrgb, shown), UNKNOWN_COLOUR]
    return colours


def indexed_map(found: ClassMap) -> Image.Image:
    """The map at pixel scale: its values are the palette's indices, so it reads back as a mask."""
    image = Image.fromarray(found.labels)
    image.putpalette(map_colours(found).tobytes())
    return image


def overlay_picture(colour: Array, objects: Objects, table: pd.DataFrame) -> Image.Image:
    """Outlines and numbers on a colour picture. What did not go into an object's spectrum is dimmed."""
    regions, picture = _shown(objects.regions), _shown(colour).copy()
    picture[_shown(objects.cores()) == 0] //= 2
    picture[_outlines(regions)] = OUTLINE_COLOUR
    return _numbered(Image.fromarray(picture), table, len(picture) / len(colour))


def legend_picture(found: ClassMap, objects: Objects, table: pd.DataFrame) -> Image.Image:
    """The map with numbered objects, beside each class's value, colour, name and share of the pixels."""
    colours = map_colours(found)
    picture = np.take(colours, _shown(found.labels), axis=0)
    picture[_outlines(_shown(objects.regions))] = 255
    shown = _numbered(Image.fromarray(picture), table, len(picture) / len(found.labels))
    counts = Image.fromarray(found.labels).histogram()
    font = _font(TEXT_SIZE)
    texts = {
        value: f"{value}: " * (name != str(value))
        + f"{short(name, 40)} ({counts[value] / found.labels.size:.1%})"
        for value, name in found.names.items()
    }
    width = int(max(map(font.getlength, texts.values()))) + ROW_HEIGHT + MARGIN
    columns, rows = -(-len(texts) // LEGEND_ROWS), min(len(texts), LEGEND_ROWS)
    size = shown.width + MARGIN + columns * width, max(shown.height, rows * ROW_HEIGHT + 2 * MARGIN)
    page = Image.new("RGB", size, "white")
    page.paste(shown)
    draw = ImageDraw.Draw(page)
    for index, (value, text) in enumerate(texts.items()):
        x = shown.width + MARGIN + index // LEGEND_ROWS * width
        y = MARGIN + index % LEGEND_ROWS * ROW_HEIGHT
        draw.rectangle((x, y, x + TEXT_SIZE, y + TEXT_SIZE), tuple(colours[value].tolist()), "black")
        draw.text((x + ROW_HEIGHT, y + TEXT_SIZE / 2), text, "black", font, anchor="lm")
    return page


def value_picture(found: ValueMap, index: int = 0) -> Image.Image:
    """One quantity at pixel scale. Its calibrated range spans the values 1 to 255, and 0 is no value."""
    one, values = found.quantities[index], found.values[..., index]
    levels = 1.5 + 254 * np.clip((values - one.low) / (one.high - one.low), 0, 1)
    return _in_value_colours(np.nan_to_num(levels).astype(np.uint8))


def value_legend_picture(found: ValueMap, objects: Objects, table: pd.DataFrame) -> Image.Image:
    """Each quantity's map with numbered objects, beside its colour bar."""
    regions = _shown(objects.regions)
    is_rejected = np.isin(regions, table["object"][table["rejected"]])
    is_unknown = np.isin(regions, table["object"][table["is_unknown"]])
    outlines, rejected = _outlines(regions), _outlines(regions * is_rejected)
    rejected |= np.roll(rejected, 1, axis=0) | np.roll(rejected, 1, axis=1)
    height = max(len(regions), BAR_HEIGHT + 4 * ROW_HEIGHT + 2 * MARGIN) + MARGIN
    page = Image.new("RGB", (regions.shape[1] + BAR_ROOM, height * len(found.quantities) - MARGIN), "white")
    for index, one in enumerate(found.quantities):
        picture = _shown(np.asarray(value_picture(found, index).convert("RGB"))).copy()
        picture[is_unknown] = UNKNOWN_COLOUR
        picture[outlines], picture[rejected] = 255, REJECTED_COLOUR
        shown = _numbered(Image.fromarray(picture), table, len(picture) / len(found.values))
        page.paste(shown, (0, index * height))
        _draw_colour_bar(page, one, shown.width + MARGIN, index * height + MARGIN)
    return page


def _draw_colour_bar(page: Image.Image, one: Quantity, left: int, top: int) -> None:
    draw, font = ImageDraw.Draw(page), _font(TEXT_SIZE)
    draw.text((left, top), f"{short(one.name, 16)}\n{short(one.unit, 16)}", "black", font)
    top += 2 * ROW_HEIGHT
    levels = np.linspace(255, 1, BAR_HEIGHT).astype(np.uint8)
    page.paste(_in_value_colours(levels[:, None].repeat(ROW_HEIGHT, axis=1)), (left, top))
    for share in np.linspace(0, 1, 5).tolist():
        text = f"– {one.high - share * (one.high - one.low):.3g}"
        draw.text((left + ROW_HEIGHT, top + share * BAR_HEIGHT), text, "black", font, anchor="lm")
    draw.text((left, top + BAR_HEIGHT + MARGIN), "Red: rejected", REJECTED_COLOUR, font)
    draw.text((left, top + BAR_HEIGHT + MARGIN + ROW_HEIGHT), "Grey: unknown", UNKNOWN_COLOUR, font)


def _in_value_colours(levels: Array) -> Image.Image:
    steps = np.linspace(1, 255, len(VIRIDIS))
    channels = [np.interp(np.arange(256), steps, channel, left=0) for channel in zip(*VIRIDIS, strict=True)]
    image = Image.fromarray(levels)
    image.putpalette(np.column_stack(channels).astype(np.uint8).tobytes())
    return image


def thumbnail(picture: Image.Image) -> Image.Image:
    """A picture small enough for a contact sheet."""
    small = picture.convert("RGB")
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return small


def contact_sheet(thumbnails: dict[str, Image.Image]) -> Image.Image:
    """The pictures in a grid, each under its caption. Where there are very many, they shrink."""
    width, height = np.max([picture.size for picture in thumbnails.values()], axis=0)
    scale = min(1, np.sqrt(MOST_SHOWN_PIXELS / (len(thumbnails) * width * height)))
    cell = max(int(width * scale), CAPTION_WIDTH) + MARGIN, int(height * scale) + ROW_HEIGHT + MARGIN
    columns = min(len(thumbnails), int(np.ceil(np.sqrt(len(thumbnails) * cell[1] / cell[0]))))
    rows = -(-len(thumbnails) // columns)
    page = Image.new("RGB", (columns * cell[0] + MARGIN, rows * cell[1] + MARGIN), "white")
    draw, font = ImageDraw.Draw(page), _font(TEXT_SIZE)
    for index, (text, picture) in enumerate(thumbnails.items()):
        x, y = MARGIN + index % columns * cell[0], MARGIN + index // columns * cell[1]
        caption = text
        while font.getlength(caption) > cell[0] - MARGIN:  # names mostly differ at their ends
            caption = "…" + caption[2:]
        draw.text((x, y), caption, "black", font)
        size = max(1, int(picture.width * scale)), max(1, int(picture.height * scale))
        page.paste(picture.resize(size), (x, y + ROW_HEIGHT))
    return page


def _shown(image: Array) -> Array:
    lines, samples = image.shape[:2]
    if (zoom := SHOWN_SIDE // max(lines, samples)) > 1:
        return image.repeat(zoom, axis=0).repeat(zoom, axis=1)
    step = int(np.ceil(np.sqrt(lines * samples / MOST_SHOWN_PIXELS)))
    return image[::step, ::step]


def _outlines(regions: Array) -> Array:
    around = np.pad(regions, 1)
    differs = (regions != around[:-2, 1:-1]) | (regions != around[2:, 1:-1])
    return (regions > 0) & (differs | (regions != around[1:-1, :-2]) | (regions != around[1:-1, 2:]))


def _numbered(image: Image.Image, table: pd.DataFrame, scale: float) -> Image.Image:
    if 0 < len(table) <= MOST_NUMBERED:
        sizes = np.clip(0.45 * scale * np.sqrt(table["area"]), 11, 28).astype(int)
        draw = ImageDraw.Draw(image)
        for number, line, column, size in zip(
            table["object"], table["line"], table["column"], sizes, strict=True
        ):
            centre = round((column + 0.5) * scale), round((line + 0.5) * scale)
            draw.text(
                centre, str(number), "white", _font(size), anchor="mm", stroke_width=2, stroke_fill="black"
            )
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """The font of the report's figures, found without the slow import of matplotlib."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def belt_picture(grey: Image.Image, marks: Array, colours: Sequence[str]) -> Image.Image:
    """A belt with each marked object outlined. `marks` counts from 1 into `colours`."""
    picture, edges = np.array(grey.convert("RGB")), _outlines(marks)
    for mark, colour in enumerate(colours, 1):
        own, rgb = marks == mark, np.array(ImageColor.getrgb(colour))
        picture[own] = 0.7 * picture[own] + 0.3 * rgb
        picture[own & edges] = rgb
    return Image.fromarray(picture)
