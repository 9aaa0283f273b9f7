"""What models do: which transformers classes serve each task, and which outputs hold its answer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    auto_classes: tuple[str, ...]
    # Empty: every tensor that the model returns.
    outputs: tuple[str, ...] = ("logits",)
    # Outputs whose top entry is a decision, with the axis of the candidates.
    decisions: tuple[tuple[str, int], ...] = (("logits", -1),)


# A class that serves several tasks gets the first: BART is also listed as a masked language model.
TASKS = {
    "automatic-speech-recognition": Task(("AutoModelForSpeechSeq2Seq", "AutoModelForCTC")),
    "text2text-generation": Task(("AutoModelForSeq2SeqLM",)),
    "fill-mask": Task(("AutoModelForMaskedLM",)),
    "text-generation": Task(("AutoModelForCausalLM",)),
    "text-classification": Task(("AutoModelForSequenceClassification",)),
    "token-classification": Task(("AutoModelForTokenClassification",)),
    "question-answering": Task(
        ("AutoModelForQuestionAnswering",), ("start_logits", "end_logits"), (("start_logits", -1), ("end_logits", -1))
    ),
    "multiple-choice": Task(("AutoModelForMultipleChoice",)),
    "image-classification": Task(("AutoModelForImageClassification",)),
    "object-detection": Task(("AutoModelForObjectDetection",), ("logits", "pred_boxes")),
    "semantic-segmentation": Task(("AutoModelForSemanticSegmentation",), decisions=(("logits", 1),)),
    "image-segmentation": Task(
        ("AutoModelForImageSegmentation", "AutoModelForUniversalSegmentation", "AutoModelForSemanticSegmentation"),
        ("logits", "pred_boxes", "pred_masks", "class_queries_logits", "masks_queries_logits"),
        (("class_queries_logits", -1),),
    ),
    "audio-classification": Task(("AutoModelForAudioClassification",)),
    "image-to-text": Task(("AutoModelForImageTextToText",)),
    "feature-extraction": Task(("AutoModel",), (), ()),
}

# The task of a model that does none of these, such as most from FILE.py:FUNCTION.
CUSTOM = "custom"


def find_task(name: str) -> Task:
    return Task((), (), ()) if name == CUSTOM else TASKS[name]
