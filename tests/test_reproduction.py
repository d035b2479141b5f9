"""The default recipe reproduces the post's tokens, weights and predictions."""

import hashlib
import shutil
from pathlib import Path

import pytest
import torch
from reference_rnn import ReferenceRNN, encode_texts, train_reference_model
from support import (
    DEFAULT_PATH,
    IMPROVED_CONSTANTS,
    ROOT_DIRECTORY,
    SAMPLE_PATH,
    fit_on_examples,
    make_examples,
    make_tokenizer,
    read_csv,
    read_examples,
)

import rnn_sentiment as rnn

post_tokenizer = make_tokenizer()
ORIGINAL_LABELS_PATH = ROOT_DIRECTORY.parent / "shared/data/post_seed0_labels.txt"


def compute_sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_stop_words_match_nltk_list_of_2019():
    assert len(rnn.STOP_WORDS) == 179
    digest = compute_sha256(" ".join(sorted(rnn.STOP_WORDS)))
    assert digest == "0c98fde29ffc5a2e6d736e91f1af1d22191952a34501cf24a1e44de651946861"


def test_tokenizer_splits_on_single_space_like_post():
    assert post_tokenizer("Not  flying, the Delays\nagain") == ["", "flying,", "delays\nagain"]
    assert post_tokenizer("Flying with delays") == ["fli", "delay"]


def test_tokenizer_test_set_tokens_match_original(tweets_path):
    test_examples = read_examples(tweets_path)[9000:]
    digest = compute_sha256(
        "\n".join(" ".join(post_tokenizer(example.text)) for example in test_examples)
    )
    assert digest == "e74060ad93732eaa896ce60d0661b849b8ceadcf6bfd17bfb38bdb627d7b1101"


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("cell", ["linear", "tanh", "relu"])
def test_fit_post_weights_match_reference_implementation(cell, batch_size):
    rows = [("thanks", "positive"), ("late late so late again late", "negative")] * 5
    rows += [(row["text"], row["airline_sentiment"]) for row in read_csv(SAMPLE_PATH)[:250]]
    examples, overrides = make_examples(rows), {"CELL": cell, "BATCH_SIZE": batch_size}
    classifier = fit_on_examples(examples[:200], examples[200:], SEED=3, EPOCHS=3, **overrides)

    texts, vocabulary_size = encode_texts(post_tokenizer(text) for text, _ in rows)
    targets = [["negative", "neutral", "positive"].index(label) for _, label in rows]
    torch.manual_seed(3)
    reference = ReferenceRNN(vocabulary_size, 3, getattr(torch, cell, None))
    initial_weights = {name: weight.clone() for name, weight in reference.state_dict().items()}
    train_reference_model(reference, texts[:200], targets[:200], epochs=3, batch_size=batch_size)

    torch.testing.assert_close(
        classifier.model.state_dict(), reference.state_dict(), rtol=0, atol=2e-6
    )
    for name, weight in reference.state_dict().items():
        assert (weight - initial_weights[name]).abs().max() > 1e-3, f"{name} barely changed"


def test_fit_post_vocabulary_size_matches_original(tweets_path):
    examples = read_examples(tweets_path)
    classifier = fit_on_examples(examples[:9000], examples[9000:], EPOCHS=1, BATCH_SIZE=500)
    assert len(classifier.model.word_embeddings.weight) == 24_408


def test_main_default_constants_reproduce_original_results(default_run):
    output, rows = default_run
    assert "(always answering negative: 0.7457)" in output
    assert "0.6362" in output and len(output.splitlines()) < 36
    assert "IMPROVED = True" in output.splitlines()[-1]

    # The original script's matrix at seed 0. Rounding may change a few predictions.
    printed = output.split("actual \\ predicted")[1].splitlines()[1:4]
    matrix = torch.tensor([[int(value) for value in line.split()[1:]] for line in printed])
    original_matrix = torch.tensor([[3111, 812, 283], [437, 317, 79], [264, 123, 214]])
    assert (matrix - original_matrix).abs().sum() <= 10
    assert f"\nAccuracy: {matrix.trace().item() / 5640:.4f} " in output

    assert [int(row["row"]) for row in rows] == list(range(9001, 14641))
    confidence = sum(float(row["confidence"]) for row in rows) / 5640
    assert confidence == pytest.approx(matrix.trace().item() / 5640, abs=0.03)


@pytest.mark.skipif(not ORIGINAL_LABELS_PATH.exists(), reason="needs the original script's labels")
def test_main_default_constants_reproduce_original_labels(default_run):
    _, rows = default_run
    pairs = zip(rows, ORIGINAL_LABELS_PATH.read_text().split(), strict=True)
    assert sum(row["predicted"] == label for row, label in pairs) >= 0.995 * 5640


@pytest.mark.parametrize(
    ("overrides", "is_quoted"),
    [({}, True), (IMPROVED_CONSTANTS, False), ({"INPUTFILE_PATH": "mine.csv"}, False)],
)
def test_print_summary_quotes_post_accuracy_only_for_its_file_and_recipe(
    run_training, capsys, overrides, is_quoted
):
    Path(DEFAULT_PATH).parent.mkdir(parents=True)
    for path in DEFAULT_PATH, "mine.csv":
        shutil.copy(SAMPLE_PATH, path)
    run_training(**{"INPUTFILE_PATH": DEFAULT_PATH, "TRAIN_SIZE": 50} | overrides)
    assert ("own constants gave an accuracy of 0.6362" in capsys.readouterr().out) == is_quoted
