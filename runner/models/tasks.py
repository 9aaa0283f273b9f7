"""What models do: which transformers classes serve each task, and which outputs hold its answer."""

import re
from collections.abc import Container
from dataclasses import dataclass

from runner.schema.examples import Decision

EMBEDDING = "sentence_embedding"


@dataclass(frozen=True)
class Task:
    auto_classes: tuple[str, ...]
    # Empty: every tensor that the model returns.
    outputs: tuple[str, ...] = ("logits",)
    # Outputs whose top entry is a decision, with the axis of the candidates.
    decisions: tuple[tuple[str, int], ...] = (("logits", -1),)
    # What `agreement` compares. A classifier's config can change it.
    decision: Decision = Decision.TOP


# A class that serves several tasks gets the first: BART is also listed as a masked language model.
TASKS = {
    "automatic-speech-recognition": Task(("AutoModelForSpeechSeq2Seq", "AutoModelForCTC")),
    "text2text-generation": Task(("AutoModelForSeq2SeqLM",)),
    "fill-mask": Task(("AutoModelForMaskedLM",)),
    "text-generation": Task(("AutoModelForCausalLM",)),
    "text-classification": Task(("AutoModelForSequenceClassification",)),
    "text-ranking": Task(("AutoModelForSequenceClassification",)),
    "token-classification": Task(("AutoModelForTokenClassification",)),
    "question-answering": Task(("AutoModelForQuestionAnswering",), ("start_logits", "end_logits"), (), Decision.SPAN),
    "multiple-choice": Task(("AutoModelForMultipleChoice",)),
    "image-classification": Task(("AutoModelForImageClassification",)),
    "object-detection": Task(("AutoModelForObjectDetection",), ("logits", "pred_boxes")),
    "semantic-segmentation": Task(("AutoModelForSemanticSegmentation",), decisions=(("logits", 1),)),
    "image-segmentation": Task(
        ("AutoModelForImageSegmentation", "AutoModelForUniversalSegmentation", "AutoModelForSemanticSegmentation"),
        ("logits", "pred_boxes", "pred_masks", "class_queries_logits", "masks_queries_logits"),
        (("class_queries_logits", -1), ("logits", -1)),
    ),
    "audio-classification": Task(("AutoModelForAudioClassification",)),
    "image-to-text": Task(("AutoModelForImageTextToText",)),
    "feature-extraction": Task(("AutoModel",), (), (), Decision.NEIGHBOURS),
    "sentence-similarity": Task(("AutoModel",), (EMBEDDING,), (), Decision.NEIGHBOURS),
}

# The task of a model that does none of these, such as most from FILE.py:FUNCTION.
CUSTOM = "custom"


def find_task(name: str) -> Task:
    return Task((), (), ()) if name == CUSTOM else TASKS[name]


def task_by_name(architecture: str, config: Container[str]) -> str | None:
    """Without transformers, from the class's name and the config's keys. None where those do not tell."""
    if architecture.endswith("ForConditionalGeneration"):
        if architecture.startswith("Whisper"):
            return "automatic-speech-recognition"
        other_input = "num_mel_bins" in config or "max_source_positions" in config or "vision_config" in config
        return None if other_input else "text2text-generation"
    if architecture == "GPT2LMHeadModel":
        return "text-generation"
    if "For" not in architecture:
        return "feature-extraction" if re.fullmatch(r"\w+(?<!MT)(?<!Head)(?<!coder)Model", architecture) else None
    # Speech models have heads that are named like those for text.
    if "conv_dim" in config or "num_mel_bins" in config:
        architecture = architecture.replace("ForSequence", "ForAudio")
    head = f"AutoModelFor{architecture.rpartition('For')[2]}"
    return next((name for name, task in TASKS.items() if head in task.auto_classes), None)
