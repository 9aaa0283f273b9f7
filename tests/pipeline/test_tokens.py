"""Texts are cut, and laid in windows, as transformers' tokenizers do it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.pipeline.settings import TextSettings
from runner.pipeline.tokens import Tokenizer, cut, windows
from tests.support.folders import save_wordpieces
from tests.support.tiny import WORDS

TEXTS = st.lists(st.sampled_from([*WORDS, "films", "1,249", "Ærø"]), min_size=1, max_size=40).map(" ".join)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Tokenizer(save_wordpieces(tmp_path_factory.mktemp("fast")), TextSettings(), False)


@pytest.fixture(scope="module")
def in_python(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("slow")
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
    transformers.BertJapaneseTokenizer(folder / "vocab.txt").save_pretrained(folder)
    return Tokenizer(folder, TextSettings("transformers"), False)


@given(TEXTS, st.none() | TEXTS, st.integers(5, 50), st.booleans(), st.booleans())
def test_a_text_or_a_pair_is_cut_as_the_library_cuts_it(ours, in_python, text, pair, length, left, is_slow):
    tokenizer = in_python if is_slow else ours
    tokens = cut(tokenizer.encode(text, pair), length, left=left, in_python=tokenizer.is_in_python)
    tokenizer.full.truncation_side = "left" if left else "right"
    expected = tokenizer.full(text, pair, truncation=True, max_length=length, return_token_type_ids=True)
    assert tokens.ids == expected["input_ids"]
    assert tokens.types == expected["token_type_ids"]


@given(TEXTS, st.integers(12, 30), st.integers(0, 5), st.booleans())
def test_windows_are_those_of_the_librarys_stride(ours, context, length, overlap, left):
    found = list(windows(ours.encode("is it", context), 1, length, overlap, left=left))
    ours.full.truncation_side = "left" if left else "right"
    settings = {"truncation": "only_second", "max_length": length, "stride": overlap, "return_overflowing_tokens": True}
    expected = ours.full("is it", context, **settings).encodings
    assert [(one.ids, one.offsets) for one in found] == [(one.ids, one.offsets) for one in expected]
