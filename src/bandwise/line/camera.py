"""Frames from a GenICam camera (GigE Vision or USB3 Vision), through Aravis. One image is one line."""

import contextvars
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import Array, InputError, listing, note, option, require_extra
from bandwise.runtime.sorting.sources import POLL_SECONDS, Batch, FrameFormat, FrameQueue

PREFIX = "camera:"  # a source's name, followed by the camera's or by nothing
SIMULATED = "Fake_1"  # Aravis's own, which runs in this process
DRIVER_BYTES, DRIVER_FRAMES = 2**26, 512  # the most that waits in Aravis
SILENT_SECONDS, RETRY_SECONDS = 2.0, 0.5
_SHORT_COUNTER = 65535  # GigE Vision's counts from 1 to this, and then from 1 again
_WHOLE_BYTES = re.compile(r"Mono(8|10|12|14|16)")


@dataclass(frozen=True)
class CameraSettings:
    """What is left at None stays as the camera has it."""

    name: str = ""  # its Aravis id or IP address; by default, the first that is found
    exposure: float | None = None  # microseconds
    rate: float | None = None  # lines a second. Setting it switches the camera's trigger off
    pixel_format: str | None = None
    features: Mapping[str, str] = field(default_factory=dict)  # any others, set first and in this order


class ImageShape(NamedTuple):
    height: int
    width: int
    bits: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("u1" if self.bits == 8 else "<u2")


class Camera:
    """An open camera, set up but not yet acquiring."""

    def __init__(self, settings: CameraSettings) -> None:
        self.settings, self.name = settings, PREFIX + settings.name
        self.reconnections = 0
        self._aravis, self._error = _aravis()
        self._lost = threading.Event()
        self._device: Any
        self.shape = self._connect(settings.name)
        # After a lost connection, "the first camera" could be another one.
        self._serial = self._device.get_device_serial_number()
        self.rate: float | None = settings.rate  # for a triggered camera, the most that it can reach
        with suppress(self._error):
            self.rate = self.rate or self._device.get_frame_rate() or None

    def check(self, form: FrameFormat) -> None:
        expected = (form.bands, form.samples) if form.band_rows else (form.samples, form.bands)
        if (self.shape[:2], self.shape.dtype) != (expected, form.dtype):
            raise InputError(
                f"{self.name} sends images of {self.shape.width} × {self.shape.height} in {self.shape.dtype}, but "
                f"the frames were taken to be {expected[1]} × {expected[0]} in {form.dtype}. Record the references "
                "with the settings that you sort with."
            )

    def images(self, stopped: Callable[[], bool]) -> Generator[tuple[Array, int], None, None]:
        """Each image's bytes, and how many were lost before it. A lost connection is made again."""
        last_time: float | None = None
        while not stopped():
            last_number = None
            with suppress(self._error), closing(self._acquire(stopped)) as acquired:
                for number, content in acquired:
                    if last_number is not None:
                        lost = lost_between(last_number, number)
                    elif last_time is not None:  # the camera's counter started again
                        lost = max(round((time.monotonic() - last_time) * (self.settings.rate or 0)) - 1, 1)
                    else:
                        lost = 0
                    last_number, last_time = number, time.monotonic()
                    yield content, lost
            if not stopped():
                note(f"{self.name} no longer sends frames. Trying to connect again.")
                self._reconnect(stopped)

    def batches(self, form: FrameFormat, buffer: int, stopped: Callable[[], bool]) -> Iterator[Batch]:
        """Lines as they come, until `stopped()`. Past `buffer` waiting lines, the oldest are dropped."""
        queue = FrameQueue(buffer, stopped=stopped)
        failures: list[Exception] = []

        def pump() -> None:
            try:
                for content, lost in self.images(lambda: queue.closed):
                    queue.put(form.unpack(content)[0], dropped=lost)
            except Exception as error:
                failures.append(error)
            finally:
                queue.close()

        thread = threading.Thread(target=contextvars.copy_context().run, args=(pump,), name="bandwise-camera")
        thread.start()
        try:
            yield from queue
        finally:
            queue.close()
            thread.join()
        if failures:
            raise failures[0]

    def _acquire(self, stopped: Callable[[], bool]) -> Generator[tuple[int, Array], None, None]:
        """Whole images with their numbers, until the connection is lost. Broken ones show as gaps."""
        stream, size = self._device.create_stream(None, None), self._device.get_payload()
        image_bytes = self.shape.height * self.shape.width * self.shape.dtype.itemsize
        for _ in range(min(DRIVER_BYTES // size + 4, DRIVER_FRAMES)):
            stream.push_buffer(self._aravis.Buffer.new_allocate(size))
        # A triggered camera is silent for as long as the belt stands still.
        patience = SILENT_SECONDS + 2 / self.settings.rate if self.settings.rate else np.inf
        self._device.start_acquisition()
        heard = time.monotonic()
        try:
            while not (stopped() or self._lost.is_set() or time.monotonic() - heard > patience):
                if (filled := stream.timeout_pop_buffer(round(1e6 * POLL_SECONDS))) is None:
                    continue
                whole = filled.get_status() == self._aravis.BufferStatus.SUCCESS
                number, content = filled.get_frame_id(), filled.get_data() if whole else b""
                stream.push_buffer(filled)
                if len(content) >= image_bytes:
                    yield number, np.frombuffer(content, np.uint8, image_bytes)
                    heard = time.monotonic()
        finally:
            with suppress(self._error):
                self._device.stop_acquisition()

    def _reconnect(self, stopped: Callable[[], bool]) -> None:
        while not stopped():
            self._device = None  # gives up control, which a camera grants to one program at a time
            try:
                shape = self._connect(self.settings.name)
                if self._device.get_device_serial_number() == self._serial:
                    break
            except (InputError, self._error):
                pass
            time.sleep(RETRY_SECONDS)
        else:
            return
        if shape != self.shape:
            raise InputError(
                f"{self.name} came back with another image size or format. Give all its settings as options, "
                f"such as {option('feature', {'Height': 224})}, so that they outlast a power cut."
            )
        self.reconnections += 1

    def _connect(self, name: str) -> ImageShape:
        if name == SIMULATED:
            self._aravis.enable_interface("Fake")
        try:
            device = self._aravis.Camera.new(name or None)
        except self._error as error:
            raise InputError(
                f"{self.name} cannot be opened: {error.message}. Check its power and cable, and close other "
                "programs that use it. `arv-tool-0.8` lists the cameras."
            ) from None
        try:
            shape = self._set_up(device)
        except self._error as error:
            raise InputError(f"{self.name} refuses a setting: {error.message}.") from None
        lost = self._lost = threading.Event()
        device.get_device().connect("control-lost", lambda _: lost.set())
        self._device = device
        return shape

    def _set_up(self, device: Any) -> ImageShape:
        settings = self.settings
        for name, value in settings.features.items():
            device.get_device().set_features_from_string(f"{name}='{value}'")
        chosen = settings.pixel_format or device.get_pixel_format_as_string()
        usable = list(filter(_WHOLE_BYTES.fullmatch, device.dup_available_pixel_formats_as_strings()))
        if chosen not in usable:
            raise InputError(
                f"{self.name}: the pixel format {chosen} cannot be used. Give {option('pixel_format')} as one "
                f"of the camera's unpacked monochrome formats: {listing(usable) or 'it has none'}."
            )
        device.set_pixel_format_from_string(chosen)
        device.set_acquisition_mode(self._aravis.AcquisitionMode.CONTINUOUS)
        if settings.exposure:
            self._check_range("exposure", settings.exposure, device.get_exposure_time_bounds())
            device.set_exposure_time(settings.exposure)
        if settings.rate:  # after the exposure, which limits it
            self._check_range("rate", settings.rate, device.get_frame_rate_bounds())
            device.set_frame_rate(settings.rate)
        region = device.get_region()
        return ImageShape(region.height, region.width, int(chosen.removeprefix("Mono")))

    def _check_range(self, name: str, value: float, bounds: tuple[float, float]) -> None:
        """Aravis would take the nearest value, without a word."""
        if not bounds[0] <= value <= bounds[1]:
            raise InputError(f"{option(name, value)}: {self.name} allows {bounds[0]:g} to {bounds[1]:g}.")


def camera_named(source: object) -> str | None:
    """The camera that a source such as "camera:NAME" stands for; None for any other source."""
    return source.removeprefix(PREFIX) if isinstance(source, str) and source.startswith(PREFIX) else None


def lost_between(last: int, number: int) -> int:
    """How many frames lie between two values of a camera's counter. One, if the counter makes no sense."""
    if number > last:
        return number - last - 1
    wrapped = _SHORT_COUNTER - last + max(number - 1, 0)
    return wrapped if 0 <= wrapped < _SHORT_COUNTER // 2 else 1


def _aravis() -> tuple[Any, Any]:
    """The library, and the type of its errors."""
    require_extra("gi", "camera", "First install the system packages that docs/line.md lists. ")
    import gi

    try:
        gi.require_version("Aravis", "0.8")
    except ValueError:
        raise InputError("Cameras need Aravis 0.8. On Debian or Ubuntu, install gir1.2-aravis-0.8.") from None
    from gi.repository import Aravis, GLib

    return Aravis, GLib.Error
