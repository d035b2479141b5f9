"""Checkpoints: saving, loading, upgrading each released format, and invalid files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    FIXTURES_DIRECTORY,
    MODEL_CONSTANTS,
    ROOT_DIRECTORY,
    SAMPLE_PATH,
    read_csv,
    run_python,
)

import rnn_sentiment as rnn

FORMAT_1_DIRECTORY = FIXTURES_DIRECTORY / "format_1"
RELOAD_SOURCE = """
import json, sys, rnn_sentiment
texts = json.load(open("texts.json"))
models = {name: rnn_sentiment.load_classifier(name + "/model.pt") for name in sys.argv[1:]}
outputs = {name: (m.predict(texts), m.predict_proba(texts).tolist()) for name, m in models.items()}
print(json.dumps(outputs))
"""


def test_load_classifier_in_new_process_reproduces_test_predictions(run_training):
    for name, overrides in MODEL_CONSTANTS.items():
        run_training(**overrides, OUTPUT_DIR=name)
    Path("texts.json").write_text(json.dumps([row["text"] for row in read_csv(SAMPLE_PATH)[480:]]))
    result = run_python(".", "-c", RELOAD_SOURCE, *MODEL_CONSTANTS, PYTHONPATH=str(ROOT_DIRECTORY))
    assert result.stderr == ""
    reloaded = json.loads(result.stdout)
    for name in MODEL_CONSTANTS:
        labels, probabilities = reloaded[name]
        rows = read_csv(f"{name}/predictions.csv")
        assert labels == [row["predicted"] for row in rows]
        written = [[float(row[name]) for name in row if name.startswith("p_")] for row in rows]
        np.testing.assert_allclose(probabilities, written, atol=2e-6)


@pytest.mark.parametrize(
    "name",
    [
        "format_1/linear",
        "format_1/gru",
        "format_1/improved",
        "format_2/linear",
        "format_2/improved",
        "format_3/linear",
        "format_3/improved",
    ],
)
def test_load_classifier_released_formats_give_expected_probabilities(name):
    path = FIXTURES_DIRECTORY / f"{name}.pt"
    expected = json.loads(
        path.with_name("expected_probabilities.json").read_text(encoding="utf-8")
    )[path.stem]
    classifier = rnn.load_classifier(path)
    assert classifier.classes == ["negative", "neutral", "positive"]
    checkpoint = torch.load(path)
    calibration = (
        json.loads(checkpoint["details"])["calibration"] if "details" in checkpoint else checkpoint
    )
    assert classifier.calibration.test_score == calibration["test_score"]
    np.testing.assert_allclose(
        classifier.predict_proba(expected), list(expected.values()), atol=1e-5
    )


def test_load_classifier_reads_format_3_after_format_version_increases(monkeypatch):
    path = FIXTURES_DIRECTORY / "format_3/improved.pt"
    expected = rnn.load_classifier(path).predict_proba("great crew")
    monkeypatch.setattr(rnn, "FORMAT_VERSION", 4)
    np.testing.assert_array_equal(rnn.load_classifier(path).predict_proba("great crew"), expected)


def test_upgrade_format_1_keeps_original_emoticon_pattern():
    classifier = rnn.load_classifier(FORMAT_1_DIRECTORY / "improved.pt")
    assert classifier.tokenizer("late =) <3 :(") == ["late", "3", ":("]


def test_upgrade_format_2_disables_tweet_rules():
    old, new = (rnn.load_classifier(FIXTURES_DIRECTORY / f"format_{n}/improved.pt") for n in (2, 3))
    assert old.tokenizer("#SoLate baaad") == ["solate", "baaad"]
    assert new.tokenizer("#SoLate baaad") == ["so", "late", "bad"]


def test_load_classifier_does_not_execute_pickled_code(tmp_path):
    class MakesDirectoryOnLoad:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = Path(shutil.copy(FORMAT_1_DIRECTORY / "linear.pt", tmp_path))
    make_checkpoint_patcher(extra=MakesDirectoryOnLoad())(path)
    with pytest.raises(rnn.InputError, match="not a model from"):
        rnn.load_classifier(path)
    assert not (tmp_path / "made").exists()


def test_load_classifier_preserves_rng_state():
    before = torch.get_rng_state()
    rnn.load_classifier(FORMAT_1_DIRECTORY / "linear.pt")
    assert torch.equal(torch.get_rng_state(), before)


def corrupt_weight_bytes(path):
    weights = torch.load(path)["weights"]["i2h.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, b"\xff" + weights[:-1]))


def make_checkpoint_patcher(**overrides):
    return lambda path: torch.save(torch.load(path) | overrides, path)


CORRUPTIONS = {
    "empty": (lambda path: path.write_bytes(b""), "corrupt"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-99]), "corrupt"),
    "changed bytes": (corrupt_weight_bytes, "corrupt"),
    "a tensor": (lambda path: torch.save(torch.zeros(3), path), "not a model from"),
    "a whole module": (lambda path: torch.save(torch.nn.Linear(1, 1), path), "not a model from"),
    "wrong shapes": (make_checkpoint_patcher(classes=["a", "b"]), "script differs"),
    "newer": (make_checkpoint_patcher(format_version=4), "newer"),
    "missing": (Path.unlink, "no model at"),
}


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_load_classifier_invalid_checkpoint_raises(kind, tmp_path):
    path = Path(shutil.copy(FORMAT_1_DIRECTORY / "linear.pt", tmp_path))
    corrupt, message = CORRUPTIONS[kind]
    corrupt(path)
    with pytest.raises(rnn.InputError, match=message):
        rnn.load_classifier(path)
