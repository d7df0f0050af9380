"""A closed loop: a simulated crowded belt, the sorter, and another process that works the valves.

`python benchmarks/bench_line.py [MINUTES]`. The receiver plays each datagram as a controller would, from its line or
from when it arrived, whichever is later. An object is blown off where air hits at least half of its pixels.
On a busy Linux machine, start it with `chrt -r 1`, as the line's own computer should start `sort`.
"""

import multiprocessing
import socket
import sys
import tempfile
import threading
import time
from array import array
from pathlib import Path

import numpy as np
import psutil
from harness import show

import bandwise
from bandwise.line.connections import Connections
from bandwise.line.object_log import StopRequests, write_objects
from bandwise.runtime.sorting.sources import played
from bandwise.simulate import CROWDED, Belt, write_captures

RATE, SAMPLES, BANDS, VALVES, DELAY, LOOP = 2000, 640, 224, 128, 400, 2048
CLASSES = ("almond", "shell")


class Looped:
    """A recording that starts again until it has this many lines."""

    def __init__(self, values, lines):
        self.values, self.lines = values, lines

    def __len__(self):
        return self.lines

    def __getitem__(self, lines):
        start = lines.start % len(self.values)
        return self.values[start : start + lines.stop - lines.start]


def receive(pipe, port):
    """Note when each datagram comes, until an empty one does."""
    times, content = array("d"), bytearray()
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", port))
        pipe.send(receiver.getsockname()[1])
        while datagram := receiver.recv(1024):
            times.append(time.perf_counter())
            content += datagram
    datagrams = np.frombuffer(content, [("line", "<i8"), ("state", "u1", VALVES // 8)])
    truth, start, lines, rejected = pipe.recv()
    times = np.array(times) - start
    pipe.send({**blown_off(truth, lines, datagrams, times), "delays": delays(rejected, datagrams, times)})


def blown_off(truth, lines, datagrams, times):
    owners, bad, good = truth
    starts = np.maximum(datagrams["line"], np.ceil(times * RATE).astype(int))
    # A datagram replaces what was sent for its line or later ones.
    kept = np.flatnonzero(starts < np.append(np.minimum.accumulate(starts[::-1])[-2::-1], np.inf))
    areas, counts = np.bincount(owners.ravel()), np.zeros(4, int)
    for first in range(0, lines, LOOP):
        latest = kept[np.searchsorted(starts[kept], np.arange(first, first + LOOP) + DELAY, "right") - 1]
        opened = np.unpackbits(datagrams["state"][latest], axis=1, bitorder="little")
        hits = np.bincount(owners.ravel(), np.repeat(opened, SAMPLES // VALVES, axis=1).ravel())
        blown = 2 * hits >= areas
        counts += [blown[bad].sum(), len(bad), blown[good].sum(), len(good)]
    return {"removed": counts[0] / counts[1], "lost": counts[2] / counts[3], "bad": counts[1]}


def delays(rejected, datagrams, times):
    """To the first datagram that opens the valve under a rejected object's centre: from its own last line, and from
    the last line of the touching objects that it is judged with. Each has its median and 99th percentile."""
    found = []
    for first, last, ended, column in rejected:
        valve, since = column * VALVES // SAMPLES, np.searchsorted(times, last / RATE)
        later = datagrams[since : since + 500]
        opens = (later["state"][:, valve // 8] >> valve % 8 & 1) * (later["line"] >= first + DELAY)
        if len(at := np.flatnonzero(opens * (later["line"] <= last + DELAY))):
            found.append(times[since + at[0]] - np.array([last, ended]) / RATE)
    return 1000 * np.percentile(found, [50, 99], axis=0).T


def start_receiver(port=0):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=receive, args=(theirs, port), daemon=True)
    process.start()
    return process, ours, ours.recv()


def stalled(batches, after, seconds):
    """As a camera whose cable is pulled: the belt goes on, and the lines of that time are lost."""
    for number, batch in enumerate(batches):
        yield batch
        if number == after:
            time.sleep(seconds)


def fill_disk(full=True):
    """While it is full, no file of this process may grow."""
    import resource

    most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if full else most, most))


def run(model, tray, folder, seconds, fault=None, **connections):
    lines = LOOP * max(round(seconds * RATE / LOOP), 1)
    process, pipe, port = start_receiver()
    sorter = bandwise.Sorter(model, tray.white, tray.dark, accept=["almond"])
    wiring = Connections(VALVES, DELAY, f"udp://127.0.0.1:{port}", aim="outline", **connections)
    rejected, memory, starts = array("q"), [], []

    def watch(first_line, _, records):
        for record in records:
            if record["rejected"]:
                ended = max(record["last_line"], first_line - 1)  # in a batch of lines, at the soonest
                rejected.extend(
                    [record["first_line"], record["last_line"], ended, round(record["centre"][1])]
                )
        if first_line >= len(memory) * lines // 10:
            memory.append(psutil.Process().memory_info().rss / 1e6)

    def batches():
        for batch in played(Looped(tray.cube.values, lines), bool, RATE, DELAY // 2):
            if not starts:
                starts.append(batch.arrived - batch.dropped / RATE)
            yield batch

    action = {"receiver killed": process.kill, "disk full": fill_disk}.get(fault)
    if action:
        threading.Timer(seconds / 3, action).start()
    source = stalled(batches(), RATE, 1.0) if fault == "source stalled" else batches()
    cpu = time.process_time()
    with StopRequests() as stop, wiring.made(sorter, RATE, dict) as line:
        line.watchers.append(watch)
        write_objects(line.run(source), folder / "objects.jsonl", stop, line.log_has_failed)
    figures = {**line.summary(), "memory": memory, "cpu": (time.process_time() - cpu) * RATE / lines}
    if fault == "disk full":
        fill_disk(False)
    if fault == "receiver killed":
        return figures | {"alarms": line.state().alarms}
    with socket.socket(type=socket.SOCK_DGRAM) as last:
        last.sendto(b"", ("127.0.0.1", port))
    bad = [one.number for one in tray.objects if one.label != "almond"]
    good = [one.number for one in tray.objects if one.label == "almond"]
    pipe.send(((tray.owners, bad, good), starts[0], lines, np.reshape(rejected, (-1, 4)).tolist()))
    return figures | pipe.recv() | {"alarms": line.state().alarms}


def report(job, figures):
    sorting = f"{figures['dropped']:,} of {figures['lines'] + figures['dropped']:,} lines dropped"
    if "removed" not in figures:
        show(job, sorting)
        return
    removed = figures["removed"]
    outcome = (
        f"{removed:.2%} of {figures['bad']:,} bad objects removed, {figures['lost']:.1%} of good ones lost"
    )
    show(job, f"{outcome}; {sorting}; alarms {figures['alarms']}", "99.5%", removed >= 0.995)
    for since, (median, slowest) in zip(("its own", "its group's"), figures["delays"], strict=True):
        figure = f"median {median:.2f} ms, 99th percentile {slowest:.2f} ms"
        show(f"  datagram after {since} last line", figure, "2 ms", slowest < 2)
    memory = figures["memory"]
    latency = figures["latency_ms"]
    show(
        "  any line sorted after", f"median {latency['p50']:.2f} ms, 99th percentile {latency['p99']:.2f} ms"
    )
    show("  memory, processor", f"{memory[1]:.0f} MB, then {memory[-1]:.0f} MB; {figures['cpu']:.2f} cores")


def main(minutes=0.5):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sheet = write_captures(folder, 8, 96, 256, BANDS, CLASSES, **CROWDED).sheet
        model = bandwise.train(sheet, model="lda", folds=0).model
        belt = Belt(SAMPLES, BANDS, CLASSES, only="almond", foreign=0.04, debris=0.03, seed=100, **CROWDED)
        tray = belt.capture(LOOP)
        report(f"Early timing, {minutes:g} minutes", run(model, tray, folder, 60 * minutes, timing="early"))
        report("Settled timing", unwatched := run(model, tray, folder, 15))
        extra = run(model, tray, folder, 15, monitor=folder / "line.json")["cpu"] / unwatched["cpu"] - 1
        show("  with the operator's screen", f"{extra:+.1%} processor time", "under 10%", extra < 0.1)
        for fault in ("source stalled", "receiver killed", *["disk full"] * (sys.platform != "win32")):
            kept = {"keep_rejects": folder / "rejects"} if fault == "disk full" else {}
            report(fault.capitalize(), run(model, tray, folder, 9, fault, timing="early", **kept))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
