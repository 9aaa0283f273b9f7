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


def save_whisper(folder, seed=0, **generation):
    """A tiny multilingual Whisper whose window is 1 s, with timestamps."""
    import transformers

    from tests.support.tiny import build

    special = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|translate|>", "<|transcribe|>"]
    special += ["<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]
    tokenizer = transformers.WhisperTokenizer({letter: n for n, letter in enumerate("abcdefghijklmnopqrstuvwxyzĠ")}, [])
    tokenizer.add_special_tokens({"additional_special_tokens": special[1:]})
    tokenizer.add_tokens([f"<|{step * 0.02:.2f}|>" for step in range(51)])
    end, start, english, german, translate, transcribe, _, _, plain = tokenizer.convert_tokens_to_ids(special)
    ids = {"eos_token_id": end, "pad_token_id": end, "bos_token_id": end, "decoder_start_token_id": start}
    sizes = {"vocab_size": len(tokenizer), "max_source_positions": 50, "max_target_positions": 24}
    model = build("whisper", "ForSpeechSeq2Seq", **sizes, **ids, tie_word_embeddings=False)
    # Letters would lose to the many timestamps.
    transformers.set_seed(seed)
    model.proj_out.weight.data.normal_(0, 0.2)[: end + 1] *= 3
    model.generation_config = transformers.GenerationConfig(
        **ids,
        **{"max_new_tokens": 20, "suppress_tokens": list(range(start, plain + 1)), "begin_suppress_tokens": [end]}
        | {
            "lang_to_id": {"<|en|>": english, "<|de|>": german},
            "no_timestamps_token_id": plain,
            "is_multilingual": True,
        }
        | {"task_to_id": {"transcribe": transcribe, "translate": translate}, "max_initial_timestamp_index": 10}
        | generation,
    )
    for part in (model, tokenizer, transformers.WhisperFeatureExtractor(8, chunk_length=1)):
        part.save_pretrained(folder)
    return folder


def whisper_noise(name, seconds):
    """Its record, and its samples. Its loudness changes, so that each window sounds different."""
    chance = np.random.default_rng(int(seconds * 100))
    count = int(seconds * 16_000)
    wave = (chance.normal(0, 0.2, count) * chance.random(count // 800 + 1).repeat(800)[:count] ** 6).astype(np.float32)
    soundfile.write(name, wave, 16_000, subtype="FLOAT")
    return {"audio": name}, wave
