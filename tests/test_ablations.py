"""The benchmark's ablations, and its detection of divergence."""

import numpy as np
import pytest
from ablations import ABLATIONS
from benchmark_accuracy import score_script
from support import IMPROVED_CONSTANTS, SAMPLE_PATH, fit_on_examples, make_examples, read_examples

import rnn_sentiment as rnn

EXAMPLES = read_examples(SAMPLE_PATH)[:300] + make_examples([("not great, cramped", "negative")])


def predict_with_ablation(name):
    with ABLATIONS[name]():
        classifier = fit_on_examples(
            EXAMPLES, **IMPROVED_CONSTANTS | {"EPOCHS": 3, "BATCH_SIZE": 32}
        )
        return classifier.predict_proba(example.text for example in EXAMPLES)


@pytest.mark.parametrize("name", list(ABLATIONS)[1:])
def test_ablation_changes_probabilities_only_inside_its_context(name):
    unablated = predict_with_ablation("nothing")
    assert abs(predict_with_ablation(name) - unablated).max() > 1e-4
    np.testing.assert_array_equal(predict_with_ablation("nothing"), unablated)


def test_score_script_returns_none_only_for_divergence():
    assert score_script(EXAMPLES, EXAMPLES, {"LEARNING_RATE": 5}) is None
    with pytest.raises(rnn.InputError, match="CELL"):
        score_script(EXAMPLES, EXAMPLES, {"CELL": "lsmt"})
