"""The fuzzy family beside scikit-fuzzy's `cmeans`."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.figures import Figures, Table, ratio, with_unit
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, command, installed

MEGAPIXELS = 4
RUNS = {"fcm": 7, "esfcm": 3, "esfcm-otsu": 3, "ssfcm": 1, "ssfc-sc": 3, "ssfc-fs": 1, "ssfc-fsai": 1}


class Clustering(NamedTuple):
    """The result of one method, and the time that it took."""

    seconds: float
    iterations: int
    centres: np.ndarray
    labels: np.ndarray
    command_seconds: float | None = None


def segment(image: Path, method: str, runs: int) -> Clustering:
    """Runs `readroom segment` several times, and returns its result with the median times."""
    out = image.with_name("labels.png")
    done = [command(READROOM, "segment", image, "--method", method, "--out", out, "--json") for _ in range(runs)]
    summaries = [json.loads(each.output) for each in done]
    return Clustering(
        statistics.median(summary["seconds"] for summary in summaries),
        summaries[0]["iterations"],
        np.array(summaries[0]["centres"]),
        np.asarray(Image.open(out)).ravel(),
        statistics.median(each.seconds for each in done),
    )


def cmeans(skfuzzy, image: Image.Image) -> Clustering:
    """Runs scikit-fuzzy's `cmeans` once, and returns its result, darkest cluster first."""
    pixels = np.asarray(image, float).reshape(1, -1)
    started = time.perf_counter()
    centres, memberships, *_, iterations, _ = skfuzzy.cmeans(pixels, 3, 2, error=0.005, maxiter=150, seed=0)
    seconds = time.perf_counter() - started
    order = centres.ravel().argsort()
    return Clustering(seconds, iterations, centres.ravel()[order], memberships[order].argmax(axis=0))


def run(inputs: Inputs) -> Figures:
    """Returns each fuzzy method's time beside scikit-fuzzy's."""
    image = inputs.panoramic(MEGAPIXELS)
    ours = {}
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.png"), Path(folder, "small.png")
        image.save(large)
        image.reduce(16).save(small)
        for method, runs in RUNS.items():
            segment(small, method, 1)  # compiles
            ours[method] = segment(large, method, runs)
    peer, peer_s, iterations, agreement = "scikit-fuzzy", None, None, ""
    fcm = ours["fcm"]
    if skfuzzy := installed("skfuzzy"):
        theirs = cmeans(skfuzzy, image)
        peer, peer_s, iterations = f"{peer} {skfuzzy.__version__}", theirs.seconds, theirs.iterations
        agreement = f"""
            FCM's centres are within {np.abs(fcm.centres - theirs.centres).max():.2g} grey levels of the peer's, and
            {np.mean(fcm.labels == theirs.labels):.2%} of its labels agree."""
    text = f"""
        On {inputs.panoramic_name} of {MEGAPIXELS} megapixels with 3 clusters, `fcm` takes {with_unit(fcm.seconds, "s")}
        ({with_unit(fcm.command_seconds, "s")} as a whole command) and `ssfc-sc`
        {with_unit(ours["ssfc-sc"].seconds, "s")}, as medians of up to 7 runs. {peer}, once: {with_unit(peer_s, "s")}.
        {agreement}"""
    rows = [[name, each.iterations, each.seconds, ratio(peer_s, each.seconds)] for name, each in ours.items()]
    columns = ["Method", "Iterations", "Seconds", "Times as fast"]
    return Figures(text, {"fuzzy": Table(columns, [[peer, iterations, peer_s, ""], *rows])})
