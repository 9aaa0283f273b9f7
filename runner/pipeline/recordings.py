"""Reads audio files through the model's own feature extractor."""

from pathlib import Path
from typing import Any

import numpy as np

from runner.pipeline.images import Upload, file_field
from runner.pipeline.records import Arrays, InputError, Item, Layout, Record, Window, check_fields
from runner.pipeline.settings import Settings
from runner.pipeline.tokens import Tokenizer

# A model that hears a whole recording at once needs memory that grows with the square of its length.
MAX_MINUTES, MAX_MINUTES_AT_ONCE = 240, 10


class RecordingReader:
    fields = ("audio",)

    def __init__(self, folder: Path, settings: Settings) -> None:
        import transformers

        reader = settings.reader
        self._settings = reader.audio
        self.tokenizer = Tokenizer(folder, reader.text, reader.trust_remote_code) if reader.text else None
        self._extractor = transformers.AutoFeatureExtractor.from_pretrained(
            folder, trust_remote_code=reader.trust_remote_code, local_files_only=True
        )
        self.rate: int = self._extractor.sampling_rate
        is_whispers = type(self._extractor).__name__ == "WhisperFeatureExtractor" and not self._extractor.dither
        self._spectrogram = _WhisperSpectrogram(self._extractor) if is_whispers else None

    def read(self, record: Record) -> Item:
        check_fields(record, self.fields)
        most, longer = self._settings.most_samples, self._settings.longer
        minutes = MAX_MINUTES if most else MAX_MINUTES_AT_ONCE
        file = file_field(record, "audio")
        wave = read_audio(file, self.rate, minutes)
        if 0 in (len(wave), self._frames(len(wave))):
            raise InputError(f"{file} is too short to hear. Give a longer recording.")
        is_long = most is not None and len(wave) > most
        if most and is_long and longer == "windows":
            return self._in_windows(wave, most)
        if is_long and longer == "whole":
            return Item([self._row(wave, truncation=False, padding="longest")])
        return Item([self._row(wave)], Layout([Window(self._frames(len(wave)))], truncated=is_long))

    def _in_windows(self, wave: np.ndarray, size: int) -> Item:
        """As transformers' `chunk_length_s`: a sixth at each end of a window only gives the rest its context."""
        rows, windows, margin = [], [], size // 6
        for start in range(0, len(wave), size - 2 * margin):
            part, is_last = wave[start : start + size], start + size >= len(wave)
            margins = (margin / len(part) if start else 0.0, 0.0 if is_last else margin / len(part))
            rows.append(self._row(part))
            windows.append(Window(self._frames(len(part)), margins=margins))
            if is_last:
                break
        return Item(rows, Layout(windows))

    def _row(self, wave: np.ndarray, **settings: Any) -> Arrays:
        if self._spectrogram and not settings:
            return self._spectrogram.of(wave)
        encoded = self._extractor(
            wave, sampling_rate=self.rate, return_tensors="np", return_attention_mask=True, **settings
        )
        return {
            name: array.astype(np.float32 if array.dtype.kind == "f" else np.int64) for name, array in encoded.items()
        }

    def _frames(self, samples: int) -> int | None:
        for kernel, stride in self._settings.convolutions:
            samples = max((samples - kernel) // stride + 1, 0)
        return samples if self._settings.convolutions else None


class _WhisperSpectrogram:
    """That of one window. transformers also transforms the padding, which takes many times as long as a short clip."""

    def __init__(self, extractor: Any) -> None:
        from scipy import signal, sparse

        self._samples, self._hop = extractor.n_samples, extractor.hop_length
        self._window = signal.get_window("hann", extractor.n_fft).astype(np.float32)
        # A dense product would wake numpy's threads, which then spin against the model's.
        self._filters = sparse.csr_array(extractor.mel_filters.T.astype(np.float32))

    def of(self, wave: np.ndarray) -> Arrays:
        from scipy import fft

        wave, width, count = wave[: self._samples], len(self._window), self._samples // self._hop
        with_silence = np.pad(wave, (0, min(2 * width, self._samples - len(wave))))
        centred = np.pad(with_silence, width // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(centred, width)[:: self._hop][:count]
        power = np.abs(fft.rfft(frames * self._window)) ** 2
        levels = np.log10(np.maximum(self._filters @ power.T, 1e-10))
        levels = (np.maximum(levels, levels.max() - 8) + 4) / 4
        features = np.pad(levels, ((0, 0), (0, count - levels.shape[1])), mode="edge")
        is_heard = np.arange(count) * self._hop < len(wave)
        return {"input_features": features[None].astype(np.float32), "attention_mask": is_heard[None].astype(np.int64)}


def read_audio(file: Path | Upload, rate: int, most_minutes: int = MAX_MINUTES) -> np.ndarray:
    """In one channel, at `rate` samples a second."""
    import soundfile
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(file) as sound:
            if sound.frames > most_minutes * 60 * sound.samplerate:
                raise InputError(f"{file} is longer than this model's limit of {most_minutes} minutes. Split it.")
            wave = sound.read(dtype="float32", always_2d=True).mean(1)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{file} cannot be read as audio ({error.error_string}). Save it as WAV.") from error
    return resample_poly(wave, rate, sound.samplerate).astype(np.float32)
