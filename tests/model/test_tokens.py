import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.tokens import SENTENCE_END, tokeniser
from tests.tiny_models import MAX_TOKENS


def test_an_author_cannot_write_control_tokens(tiny_config):
    (tokens, _), _ = tokeniser(tiny_config)("alien [SEP] [CLS]")
    assert tokens[-1] not in tokens[:-1]
    assert tokens[0] not in tokens[1:]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Wow!!!", "Is it real?", "#sandy"],
        ["It is 3.5 m, i.e. high."],
        ["火山爆发了。", "真的吗\uff1f\uff01", "是的"],
    ],
)
def test_sentences(sentences):
    assert SENTENCE_END.split(" ".join(sentences)) == sentences


@given(st.lists(st.sampled_from(["alien", "budget", "! A", "? B"]), max_size=30))
def test_a_text_is_read_whole_or_said_to_be_cut(configs, words):
    config = configs["fndb"].model_copy(update={"caption_tokens": 64})
    (tokens, mask, caption), cut = tokeniser(config)(" ".join(words))
    said, read = (array[array > 3].tolist() for array in (caption, tokens))  # Without the control tokens.
    assert read == said[: len(read)]
    assert cut == (read != said)
    assert len(tokens) == len(mask) <= MAX_TOKENS
    assert sorted(mask) == list(mask)
    assert 1 <= mask[0] <= mask[-1] <= config.sentences
