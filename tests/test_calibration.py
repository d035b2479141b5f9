"""Calibration: the softmax temperature, and its reuse by a refit."""

from itertools import groupby

import numpy as np
import pytest
import torch
from support import (
    FAST_CONSTANTS,
    IMPROVED_CONSTANTS,
    MODEL_CONSTANTS,
    fit_classifier,
    fit_on_examples,
    make_examples,
    read_csv,
    write_labelled_csv,
)

import rnn_sentiment as rnn

PAIRS = [("good", "up"), ("bad", "down")]


def fit_temperature_on_counts(confidence, correct_count, incorrect_count):
    log_probs = torch.tensor(
        [[confidence, 1 - confidence]] * (correct_count + incorrect_count)
    ).log()
    return rnn.fit_temperature(log_probs, torch.tensor([0] * correct_count + [1] * incorrect_count))


@pytest.mark.parametrize("confidence", [0.6, 0.8, 0.99])
def test_fit_temperature_matches_confidence_to_accuracy(confidence):
    odds = (confidence / (1 - confidence)) ** (1 / fit_temperature_on_counts(confidence, 800, 200))
    assert odds / (1 + odds) == pytest.approx(0.8, abs=0.01)


def test_fit_temperature_is_regularized_and_bounded():
    assert 0.4 < fit_temperature_on_counts(0.9, 24, 0) < 1
    assert fit_temperature_on_counts(0.51, 5000, 0) == pytest.approx(1 / 5)
    assert fit_temperature_on_counts(0.99, 0, 5000) == pytest.approx(5)


def test_calibrate_classifier_ignores_oov_texts_for_temperature():
    in_vocabulary_pairs = [(f"{text} {n}", label) for text, label in PAIRS for n in range(20)]
    oov_pairs = [(f"ужас {n}", ["up", "down"][n % 2]) for n in range(90)]
    without_oov, with_oov = (
        fit_on_examples(
            make_examples(PAIRS * 4 + [("good", "up")] * 9),
            make_examples(test_examples),
            **IMPROVED_CONSTANTS,
        )
        for test_examples in (in_vocabulary_pairs, in_vocabulary_pairs + oov_pairs)
    )
    assert with_oov.calibration.temperature == without_oov.calibration.temperature < 1


@pytest.mark.parametrize("model_name", ["linear", "gru", "improved"])
def test_calibrate_classifier_changes_probabilities_but_not_labels(model_name):
    classifier, test_examples = fit_classifier(**FAST_CONSTANTS | MODEL_CONSTANTS[model_name])
    texts = [example.text for example in test_examples]
    calibrated, classifier.calibration.temperature = classifier.predict_proba(texts), 1
    raw = classifier.predict_proba(texts)
    assert abs(raw - calibrated).max() > 0.01
    assert classifier.get_argmax_labels(raw) == classifier.get_argmax_labels(calibrated)


@pytest.mark.parametrize("model_name", ["linear", "improved"])
def test_refit_classifier_trains_on_all_rows_and_keeps_test_metrics(run_training, model_name):
    overrides = FAST_CONSTANTS | MODEL_CONSTANTS[model_name]
    run_training(**overrides, OUTPUT_DIR="tested")
    run_training(**overrides, OUTPUT_DIR="refitted", REFIT=True)
    assert read_csv("refitted/predictions.csv") == read_csv("tested/predictions.csv")
    evaluated, refitted = (rnn.load_classifier(f"{f}/model.pt") for f in ("tested", "refitted"))
    assert refitted.calibration.test_score == evaluated.calibration.test_score
    assert refitted.calibration.temperature == evaluated.calibration.temperature

    rows = [
        (row["text"], row["airline_sentiment"])
        for row in read_csv(FAST_CONSTANTS["INPUTFILE_PATH"])
    ]
    fitted_on_all_rows = fit_on_examples(make_examples(rows), **overrides)
    fitted_on_all_rows.calibration.temperature, texts = (
        evaluated.calibration.temperature,
        [text for text, _ in rows[-20:]],
    )
    np.testing.assert_allclose(
        refitted.predict_proba(texts), fitted_on_all_rows.predict_proba(texts)
    )


def test_refit_classifier_shuffles_test_rows_of_file_sorted_by_label(run_training):
    pairs = [(f"{word} {number}", word) for word in ("good", "bad") for number in range(100)]
    trained_words = []

    def record_first_word(layer, inputs):
        if isinstance(layer, rnn.RNN) and layer.training:
            trained_words.append(inputs[0][0][0])

    path = write_labelled_csv("rows.csv", pairs)
    with torch.nn.modules.module.register_module_forward_pre_hook(record_first_word):
        run_training(
            INPUTFILE_PATH=path, TRAIN_SIZE=0.5, SHUFFLE_SPLIT=True, REFIT=True, BATCH_SIZE=1
        )
    assert len(trained_words) == 100 + 200
    # In file order, the refit would end with 50 rows of each class.
    assert max(len(list(group)) for _, group in groupby(trained_words[100:])) < 20
