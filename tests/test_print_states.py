"""print_states, which shows the hidden state after each token."""

import pytest
import torch
from support import (
    FAST_CONSTANTS,
    fit_classifier,
)

import rnn_sentiment as rnn


@pytest.mark.parametrize("cell", ["linear", "tanh"])
def test_print_states_prints_hidden_state_per_token(capsys, cell):
    classifier, _ = fit_classifier(**FAST_CONSTANTS, CELL=cell)
    capsys.readouterr()
    rnn.print_states(classifier, "qzx great qzx crew")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [line[0] for line in lines] == ["qzx", "great", "qzx", "crew"]
    assert lines[0][-1] == lines[2][-1] == "skipped"

    model, hidden = classifier.model, torch.zeros(10)
    for word, *values in lines[1], lines[3]:
        embedding = model.word_embeddings.weight[model.vocabulary[word]]
        hidden = model.activation(model.i2h(torch.cat((embedding, hidden))))
        assert list(map(float, values)) == pytest.approx(hidden.tolist(), abs=0.006)


@pytest.mark.parametrize(
    ("overrides", "first_line"),
    [
        ({}, "Removed as stop words: was, not, again"),
        ({"CLEAN_TEXT": True}, "Removed as stop words: was, again"),
        ({"REMOVE_STOP_WORDS": False}, "wa "),  # the stem of "was"
    ],
)
def test_print_states_lists_removed_stop_words(capsys, overrides, first_line):
    classifier, _ = fit_classifier(**FAST_CONSTANTS | overrides)
    capsys.readouterr()
    rnn.print_states(classifier, "Was not again")
    assert capsys.readouterr().out.lstrip().startswith(first_line)


def test_print_states_gated_cell_raises():
    with pytest.raises(rnn.InputError, match="CELL"):
        rnn.print_states(fit_classifier(**FAST_CONSTANTS, CELL="gru")[0], "great crew")
