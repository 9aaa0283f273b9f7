"""Recordings for the tests: tones, and sentences that espeak-ng speaks."""

import subprocess
from pathlib import Path

import numpy as np
import soundfile


def tone(path, seconds=0.5, rate=16_000, hertz=440, channels=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)
    soundfile.write(path, np.tile(wave[:, None], channels), rate)
    return Path(path)


def speak(folder, sentences):
    """A WAV file for each, with its transcript beside it."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, sentence in enumerate(sentences):
        file = Path(folder, f"{number:02}.wav")
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", file, sentence], check=True)
        file.with_suffix(".txt").write_text(sentence)
    return sorted(Path(folder).glob("*.wav"))
