"""The metrics of a model's answers. docs/inputs.md defines them.

Workers compute them in runner.models.checks. They are declared here because results and views may not import that.
"""

from runner.schema.metric import Metric, Quality

BASELINE_AGREEMENT = Metric("baseline_agreement", "Agreement with the baseline's model", "", "higher", values="share")
BASELINE_RELATIVE_ERROR = Metric("baseline_relative_error", "Relative error against the baseline's model", "", "lower")
BASELINE_EXAMPLES = Metric("baseline_examples", "Examples that both models answered", values="count")
BASELINE_QUALITY = Metric("baseline_quality", "The baseline's figure for the task")
BASELINE_DROP_SPREAD = Metric("baseline_drop_spread", "Drop from that figure, standard deviation between examples")
MAX_ABS_ERROR = Metric("max_abs_error", "Largest error", "", "lower")
RELATIVE_ERROR = Metric("relative_error", "Relative error", "", "lower")
DYNAMIC_MAX_ABS_ERROR = Metric("dynamic_max_abs_error", "Largest error on the second shape", "", "lower")
DYNAMIC_RELATIVE_ERROR = Metric("dynamic_relative_error", "Relative error on the second shape", "", "lower")
AGREEMENT = Metric("agreement", "Agreement", "", "higher", values="share")
# With how many examples or queries stand behind it and how much they differ, a figure can be proven.
AGREEMENT_COUNT = Metric("agreement_count", "Examples behind the agreement", values="count")
AGREEMENT_SPREAD = Metric("agreement_spread", "Agreement, standard deviation between examples")
# Only rows that were judged on the texts that they wrote have this. Such a text is not known to be unchanged.
AGREEMENT_UNFINISHED = Metric(
    "agreement_unfinished", "Texts that are equal as far as they were compared, and go on", values="share"
)
NEXT_TOKEN_AGREEMENT = Metric("next_token_agreement", "Equal next tokens", "", "higher", values="share")
QUALITY_DROP = Metric("quality_drop", "Drop in the task's figure", "", "lower", values="signed")
QUALITY_DROP_COUNT = Metric("quality_drop_count", "Examples behind that drop", values="count")
QUALITY_DROP_SPREAD = Metric("quality_drop_spread", "That drop, standard deviation between examples")
EQUAL_TOKENS = Metric("equal_tokens", "Equal tokens", "", "higher", values="share")

# Where a view has room for one figure of quality, it shows the first of these that the row has.
F1 = Quality("f1", "F1", better="higher", word="F1", heading="F1", values="share", reference_label="Reference's F1")
ACCURACY = Quality(
    "accuracy",
    "Accuracy",
    better="higher",
    word="accuracy",
    heading="acc.",
    values="share",
    in_percent=True,
    reference_label="Reference's accuracy",
)
NDCG = Quality(
    "ndcg_at_10",
    "nDCG at 10",
    better="higher",
    word="nDCG@10",
    heading="nDCG@10",
    values="share",
    reference_label="Reference's nDCG at 10",
)
WER = Quality(
    "wer", "Word error rate", better="lower", word="WER", heading="WER", reference_label="Reference's word error rate"
)
EXACT_MATCH = Quality(
    "exact_match",
    "Exact match",
    better="higher",
    word="exact match",
    heading="EM",
    values="share",
    in_percent=True,
    reference_label="Reference's exact match",
)
PERPLEXITY = Quality(
    "perplexity",
    "Perplexity",
    better="lower",
    word="perplexity",
    heading="perplexity",
    reference_label="Reference's perplexity",
)
COSINE_MEAN = Quality(
    "cosine_mean", "Cosine with the reference, mean", better="higher", word="cosine", heading="cosine", values="signed"
)
# A task has at most one of these, and --max-accuracy-drop limits it.
LIMITED = (F1, ACCURACY, NDCG, WER, EXACT_MATCH)

COSINE_MIN = Metric("cosine_min", "Cosine with the reference, least", "", "higher", values="signed")
RECALL = Metric(
    "recall_at_10", "Recall at 10", "", "higher", values="share", reference_label="Reference's recall at 10"
)
