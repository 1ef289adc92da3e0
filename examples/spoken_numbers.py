"""Make recordings and manifests for the tutorial: strings of digits in synthetic voices. It needs espeak-ng.

python examples/spoken_numbers.py data
"""

import argparse
import csv
import random
import shutil
import subprocess
from pathlib import Path

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ACCENTS = ["en-us", "en-gb", "en-gb-scotland", "en-029"]
# The voices of the test set are never heard in training.
PARTS = {
    "train": (600, ["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f4"]),
    "dev": (50, ["m5", "f5"]),
    "test": (100, ["m6", "f3"]),
}


def speak(file, voices, rng):
    """Record one to four digits, and return their text."""
    text = " ".join(rng.choices(DIGITS, k=rng.randint(1, 4)))
    voice = f"{rng.choice(ACCENTS)}+{rng.choice(voices)}"
    manner = ["-v", voice, "-s", str(rng.randint(150, 220)), "-p", str(rng.randint(30, 70))]
    subprocess.run(["espeak-ng", *manner, "-z", "-w", file, text], check=True)
    return text


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path, help="a new folder")
folder = parser.parse_args().folder
if not shutil.which("espeak-ng"):
    parser.error("espeak-ng is not installed")
if folder.exists():
    parser.error(f"{folder} exists already")
(folder / "audio").mkdir(parents=True)
for part, (count, voices) in PARTS.items():
    rng = random.Random(part)
    files = [f"audio/{part}-{index:03}.wav" for index in range(count)]
    rows = [(file, speak(folder / file, voices, rng)) for file in files]
    with (folder / f"{part}.csv").open("w", encoding="utf-8", newline="") as manifest:
        csv.writer(manifest).writerows([("audio", "text"), *rows])
