"""The improved recipe's linear model, and the weights of its n-grams."""

from math import log

import numpy as np
import pytest
from sklearn.svm import LinearSVC
from support import IMPROVED_CONSTANTS, SAMPLE_PATH, fit_on_examples, make_examples, read_examples

import rnn_sentiment as rnn

ONE_EPOCH_CONSTANTS = IMPROVED_CONSTANTS | {"EPOCHS": 1}


@pytest.mark.parametrize("excluded_label", [None, "neutral"], ids=["3 classes", "2 classes"])
def test_linear_ngram_model_forward_matches_sklearn_decision_function(monkeypatch, excluded_label):
    recorded_margins, original_fit = [], LinearSVC.fit

    def fit_and_record_margins(svm, features, *arguments, **options):
        original_fit(svm, features, *arguments, **options)
        recorded_margins.append(svm.decision_function(features))

    monkeypatch.setattr(LinearSVC, "fit", fit_and_record_margins)
    rows = [row for row in read_examples(SAMPLE_PATH)[:150] if row.label != excluded_label]
    classifier = fit_on_examples(rows, **ONE_EPOCH_CONSTANTS)
    [expected] = recorded_margins
    if excluded_label:
        expected = np.stack((-expected, expected), axis=1)
    margins = classifier.model.linear([classifier.tokenizer(row.text) for row in rows])
    np.testing.assert_allclose(margins, expected, atol=1e-4)


def test_compute_ngram_weights_combines_idf_log_count_ratio_and_word_factor():
    rows = [("aa cc", "up"), ("aa dd", "up"), ("bb cc", "down"), ("bb dd", "down")]
    model = fit_on_examples(
        make_examples(rows), **ONE_EPOCH_CONSTANTS | {"USE_LEXICON": False}
    ).model
    ngram_weights = dict(zip(model.vocabulary, model.linear.importance.tolist(), strict=True))
    idf_of_half, idf_of_quarter = 1 + log(2), 1 + log(4)
    assert ngram_weights["<cc"] == pytest.approx(idf_of_half)
    assert ngram_weights["<cc>"] == pytest.approx(2 * idf_of_half)
    # Additive smoothing adds 2 to each class's count, so 2 against 0 becomes 4 against 2.
    assert ngram_weights["<aa"] == pytest.approx(idf_of_half * (1 + log(4 / 2) / 2))
    assert ngram_weights["<aa cc>"] == pytest.approx(2 * idf_of_quarter * (1 + log(3 / 2) / 2))


def test_select_frequent_ngrams_keeps_max_features_most_frequent():
    texts = [["z"], ["a"], ["a"], ["a"], ["b"], ["b"], ["y"]]
    assert rnn.select_frequent_ngrams(texts, {}, max_features=2) == ["<a>", "<b>"]
