"""Properties of every model: convergence, word order, and independence of the batch."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CELL_TYPES,
    DEFAULT_CONSTANTS,
    FAST_CONSTANTS,
    MODEL_CONSTANTS,
    fit_classifier,
    fit_on_examples,
    make_examples,
    write_csv,
)

import rnn_sentiment as rnn

EMBEDDING_DIM = DEFAULT_CONSTANTS["EMBEDDING_DIM"]
HIDDEN_DIM = DEFAULT_CONSTANTS["HIDDEN_DIM"]
WORDS = "thanks bag lost great crew not the late again 😍 zzzz ! delay flight".split()
TEXTS = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


@settings(max_examples=25)
@given(texts=st.lists(TEXTS, min_size=1, max_size=6))
def test_predict_proba_is_independent_of_batch(classifier, texts):
    unbatched_probabilities = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(classifier.predict_proba(texts), unbatched_probabilities, atol=1e-5)
    np.testing.assert_allclose(unbatched_probabilities.sum(axis=1), 1, atol=1e-5)


def test_predict_proba_long_text_does_not_pad_short_texts(classifier):
    short_texts = ["great crew", "lost bag again"] * 500
    texts = [*short_texts[:500], "late " * 4200, *short_texts[500:]]
    batches = []
    with classifier.model.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0])):
        batched = classifier.predict_proba(texts)
    padded_token_count = sum(len(batch) * max(map(len, batch)) for batch in batches)
    assert padded_token_count < 2 * sum(len(classifier.tokenizer(text)) for text in texts)
    np.testing.assert_allclose(
        np.delete(batched, 500, 0), classifier.predict_proba(short_texts), atol=1e-5
    )


@pytest.mark.parametrize("cell", ["linear", "relu"])
def test_predict_proba_hidden_state_overflow_returns_probabilities(cell):
    classifier, _ = fit_classifier(**FAST_CONSTANTS, CELL=cell)
    # Double the hidden state at each time step.
    classifier.model.i2h.weight.data[:, EMBEDDING_DIM:] = 2 * torch.eye(HIDDEN_DIM)
    long_probabilities, short_probabilities = classifier.predict_proba(
        ["late " * 4000, "late again"]
    )
    assert long_probabilities.sum() == pytest.approx(1)
    np.testing.assert_allclose(
        short_probabilities, classifier.predict_proba("late again")[0], atol=1e-6
    )


@pytest.mark.parametrize("cell", ["linear", "relu"])
def test_predict_nan_weight_raises(cell):
    classifier, _ = fit_classifier(**FAST_CONSTANTS, CELL=cell)
    classifier.model.i2o.bias.data[0] = torch.nan
    with pytest.raises(rnn.InputError, match="LEARNING_RATE"):
        classifier.predict("late again")


def test_predict_hidden_state_overflow_uses_end_of_text():
    classifier = fit_on_examples(make_examples([("great", "up"), ("lost", "down")] * 50))
    classifier.model.i2h.weight.data[:, EMBEDDING_DIM:] = 2 * torch.eye(HIDDEN_DIM)
    classifier.model.i2o.weight.data[:, EMBEDDING_DIM:] = (
        0  # only the last token affects the logits
    )
    texts = ["great " * 2000 + "lost", "lost " * 2000 + "great"]
    assert classifier.predict(texts) == ["down", "up"]


@given(
    lengths=st.lists(st.sampled_from([0, 1, 9, 3000, 9000]), max_size=9),
    batch_size=st.integers(1, 5),
)
def test_make_batches_partitions_rows_within_token_limit(lengths, batch_size):
    lengths = [2, *lengths]
    rows = rnn.Dataset([["word"] * length for length in lengths], torch.arange(len(lengths)))
    batched_indices = []
    for texts, indices in rnn.make_batches(rows, batch_size):
        assert len({index // batch_size for index in indices.tolist()}) == 1
        assert len(texts) == 1 or len(texts) * max(map(len, texts)) <= rnn.MAX_BATCH_TOKENS
        assert list(map(len, texts)) == [lengths[index] for index in indices]
        batched_indices += indices.tolist()
    assert sorted(batched_indices) == list(range(len(lengths)))


def test_rnn_forward_computes_one_hidden_state_per_token():
    classifier, _ = fit_classifier(**FAST_CONSTANTS)
    hidden_states = []
    classifier.model.i2h.register_forward_hook(
        lambda *arguments: hidden_states.append(arguments[-1])
    )
    classifier.predict("great crew lost bag")
    assert [hidden.shape for hidden in hidden_states] == [(1, HIDDEN_DIM)] * 4


@pytest.mark.parametrize("model_name", ["linear", "gru", "improved"])
def test_train_model_test_loss_monitoring_does_not_change_weights(model_name):
    train_examples = make_examples([("great crew", "up"), ("lost bag", "down")] * 4)
    test_examples = make_examples([("great bag", "up"), ("crew lost", "down"), ("lost", "up")])
    overrides = MODEL_CONSTANTS[model_name] | {"EPOCHS": 3}
    monitored, monitored_on_train_set = (
        fit_on_examples(train_examples, rows, **overrides)
        for rows in (test_examples, train_examples)
    )
    torch.testing.assert_close(
        monitored.model.state_dict(), monitored_on_train_set.model.state_dict(), rtol=0, atol=0
    )
    # A refit trains on all the rows, and so has no test loss to monitor.
    refitted = fit_on_examples(train_examples[:-2], train_examples[-2:], **overrides, REFIT=True)
    torch.testing.assert_close(
        monitored.model.state_dict(), refitted.model.state_dict(), rtol=0, atol=0
    )
    assert len(monitored.losses["training"]) == len(monitored.losses["test"]) == 3


def test_train_one_epoch_returns_mean_loss_per_text():
    rows = make_examples([("great crew", "up")] * 4 + [("lost bag", "down")])
    classifier = fit_on_examples(rows, EPOCHS=1, BATCH_SIZE=4, LEARNING_RATE=1e-9)
    (_, up_loss), (down_loss, _) = -np.log(classifier.predict_proba(["great crew", "lost bag"]))
    assert abs(up_loss - down_loss) > 0.01
    assert classifier.losses["training"] == [pytest.approx((4 * up_loss + down_loss) / 5, abs=1e-5)]


def test_train_model_test_loss_is_mean_over_test_rows():
    classifier, test_examples = fit_classifier(**FAST_CONSTANTS)
    classifier.calibration.temperature = 1
    probabilities = classifier.predict_proba(example.text for example in test_examples)
    target_probabilities = [
        row[classifier.classes.index(example.label)]
        for row, example in zip(probabilities, test_examples, strict=True)
    ]
    assert classifier.losses["test"] == [
        pytest.approx(-np.log(target_probabilities).mean(), abs=1e-5)
    ]


def test_subsample_dataset_keeps_texts_aligned_with_targets():
    pairs = [("great crew", "up"), ("lost bag", "down")]
    test_examples = make_examples(random.Random(0).choices(pairs, k=7000))
    classifier = fit_on_examples(
        make_examples(pairs * 8), test_examples, EPOCHS=1, LEARNING_RATE=0.05
    )
    (_, up_loss), (down_loss, _) = -np.log(classifier.predict_proba(["great crew", "lost bag"]))
    [test_loss] = classifier.losses["test"]
    assert min(up_loss, down_loss) < test_loss < max(up_loss, down_loss) < 0.1


@pytest.mark.parametrize("model_name", MODEL_CONSTANTS)
def test_predict_proba_depends_on_word_order(model_name):
    text = "We booked a single room and the hotel gave us a double bed"
    reordered_text = "We booked a double room and the hotel gave us a single bed"
    rows = make_examples([(text, "pleased"), (reordered_text, "upset")] * 8)
    classifier = fit_on_examples(rows, **FAST_CONSTANTS | MODEL_CONSTANTS[model_name])
    if model_name.startswith("improved"):
        classifier.model.network_share.fill_(1)  # exclude the linear model's bigrams
    first, second = classifier.predict_proba([text, reordered_text])
    assert abs(first - second).max() > 1e-5


@pytest.mark.parametrize("cell", CELL_TYPES)
def test_fit_post_converges_with_every_cell(cell):
    rows = [("crew great", "up"), ("crew awful", "down"), ("lovely", "up"), ("bag lost", "down")]
    classifier = fit_on_examples(make_examples(rows * 10), CELL=cell)
    assert classifier.losses["training"][-1] < 0.9 * classifier.losses["training"][0]
    assert classifier.predict([text for text, _ in rows]) == [label for _, label in rows]


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("model_name", MODEL_CONSTANTS)
def test_predict_log_proba_empty_text_is_independent_of_batch(model_name, batch_size):
    rows = [("great crew", "up"), ("...", "up"), ("the", "down"), ("lost bag", "down")] * 3
    overrides = {"CLEAN_TEXT": True, "BATCH_SIZE": batch_size}
    classifier = fit_on_examples(
        make_examples(rows), **FAST_CONSTANTS | MODEL_CONSTANTS[model_name] | overrides
    )
    texts = [classifier.tokenizer(text) for text in ("great", "...", "lost", "...")]
    word_log_probs, first_empty_log_probs, _, second_empty_log_probs = rnn.predict_log_proba(
        classifier.model, texts
    ).numpy()
    np.testing.assert_allclose(first_empty_log_probs, second_empty_log_probs, atol=1e-6)
    assert abs(word_log_probs - first_empty_log_probs).max() > 1e-4


def test_make_batches_without_tokens_raises(run_training):
    write_csv("stop.csv", [("text", "airline_sentiment"), *[("the", "a"), ("is", "b")] * 5])
    with pytest.raises(rnn.InputError, match="REMOVE_STOP_WORDS"):
        run_training(INPUTFILE_PATH="stop.csv")
