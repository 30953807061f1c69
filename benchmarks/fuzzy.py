"""The fuzzy family beside scikit-fuzzy's `cmeans`: 3 clusters, m = 2, tolerance 0.005.

python -m benchmarks.fuzzy PANORAMIC [--megapixels 4]

Every Readroom figure is the median of fresh `readroom segment` processes, after one that compiles.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

TARGETS = {"fcm": "5,000", "ssfc-sc": "30", "ssfc-fsai": "2"}
RUNS = {"fcm": 7, "esfcm": 3, "esfcm-otsu": 3, "ssfcm": 3, "ssfc-sc": 5, "ssfc-fs": 3, "ssfc-fsai": 1}


def resized(path, megapixels):
    image = Image.open(path).convert("L")
    scale = (megapixels * 1e6 / (image.width * image.height)) ** 0.5
    return image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)


def command(image, method, out):
    """What it printed, and the wall time of the whole process."""
    arguments = [Path(sys.executable).with_name("readroom"), "segment", image, "--method", method, "--out", out]
    started = time.perf_counter()
    done = subprocess.run([*arguments, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - started


def main():
    import skfuzzy

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramic", type=Path)
    parser.add_argument("--megapixels", type=float, default=4)
    arguments = parser.parse_args()
    image = resized(arguments.panoramic, arguments.megapixels)

    pixels = np.asarray(image, float).reshape(1, -1)
    started = time.perf_counter()
    centres, memberships, *_, iterations, _ = skfuzzy.cmeans(pixels, 3, 2, error=0.005, maxiter=150, seed=0)
    peer_s = time.perf_counter() - started
    order = centres.ravel().argsort()

    print(f"{image.width} x {image.height} pixels\n")
    print("| Method | Iterations | Seconds | Times as fast | Target |\n|---|---|---|---|---|")
    print(f"| scikit-fuzzy {skfuzzy.__version__} | {iterations} | {peer_s:.3g} | 1 | |")
    with tempfile.TemporaryDirectory() as folder:
        source, small, out = (Path(folder, name) for name in ("in.png", "small.png", "out.png"))
        image.save(source)
        image.reduce(16).save(small)
        for method, runs in RUNS.items():
            command(small, method, out)
            summaries, walls = zip(*(command(source, method, out) for _ in range(runs)), strict=True)
            seconds = np.median([summary["seconds"] for summary in summaries])
            figures = f"{summaries[0]['iterations']} | {seconds:.3g} | {peer_s / seconds:,.1f}"
            print(f"| `{method}` | {figures} | {TARGETS.get(method, '')} |")
            if method == "fcm":
                wall = np.median(walls)
                print(f"| `fcm`, the whole command | | {wall:.3g} | {peer_s / wall:,.1f} | 30 |")
                gap = np.abs(summaries[0]["centres"] - centres.ravel()[order]).max()
                same = (np.asarray(Image.open(out)).ravel() == memberships[order].argmax(axis=0)).mean()
    print(
        f"\nFCM's centres are within {gap:.2g} grey levels of scikit-fuzzy's, and {same:.2%} of its labels are equal."
    )


if __name__ == "__main__":
    main()
