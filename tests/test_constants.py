"""Every constant either has an effect or raises InputError."""

import ast
import contextlib
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from support import (
    DEFAULT_CONSTANTS,
    FAST_CONSTANTS,
    IMPROVED_CONSTANTS,
    PROCESS_TIMEOUT,
    ROOT_DIRECTORY,
    SCRIPT_PATH,
    edit_constants,
    fit_classifier,
    replace_once,
    run_script,
)

import rnn_sentiment as rnn

SOURCE = SCRIPT_PATH.read_text(encoding="utf-8")
CONSTANTS_SOURCE = SOURCE.split("\nimport ")[0]
OTHER_VALUES = {
    "TRAIN_SIZE": [70],
    "SHUFFLE_SPLIT": [True],
    "SEED": [1],
    "EMBEDDING_DIM": [7],
    "HIDDEN_DIM": [7],
    "EPOCHS": [2],
    "LEARNING_RATE": [0.002],
    "BATCH_SIZE": [5],
    "CELL": ["linear", "tanh", "relu", "gru", "lstm"],
    "REMOVE_STOP_WORDS": [True, False],
    "CLEAN_TEXT": [True, False],
    "IMPROVED": [True, False],
    "USE_LEXICON": [True, False],
}
INVALID_COMBINATIONS = {
    *((base, "USE_LEXICON", True) for base in ("post", "gru")),
    *(("improved", "CELL", cell) for cell in rnn.ACTIVATIONS),
    ("post", "IMPROVED", True),
    ("improved", "IMPROVED", False),  # the lexicon is still on
}
BASES = {"post": {}, "gru": {"CELL": "gru"}, "improved": IMPROVED_CONSTANTS | {"EPOCHS": 1}}


def test_constants_are_assigned_once_at_top_of_script():
    stored = [
        node.id
        for node in ast.walk(ast.parse(SOURCE))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    assert [line.targets[0].id for line in ast.parse(CONSTANTS_SOURCE).body[1:]] == list(
        DEFAULT_CONSTANTS
    )
    assert [stored.count(name) for name in DEFAULT_CONSTANTS] == [1] * len(DEFAULT_CONSTANTS)
    assert CONSTANTS_SOURCE.count("\n") < 45


def is_script_unmodified():
    with contextlib.suppress(OSError):
        command = ["git", "diff", "--quiet", "HEAD", "--", SCRIPT_PATH.name]
        return (
            subprocess.run(
                command, cwd=ROOT_DIRECTORY, capture_output=True, timeout=PROCESS_TIMEOUT
            ).returncode
            != 1
        )
    return True


@pytest.mark.parametrize("recipe", [{}, IMPROVED_CONSTANTS], ids=["post", "improved"])
def test_constants_in_script_match_test_defaults(recipe):
    namespace = {}
    exec(CONSTANTS_SOURCE.replace("IMPROVED = False", f"IMPROVED = {bool(recipe)}"), namespace)
    base_url = "https://raw.githubusercontent.com/dipikabaad/Sentiment_Classification_with_RNN/"
    expected = DEFAULT_CONSTANTS | recipe
    expected["DATA_URL"] = base_url + "eef8c6a90e8e47ccabc2b07999a499cb8f5f6517/Tweets.csv"
    actual = {name: namespace[name] for name in DEFAULT_CONSTANTS}
    if actual != expected and not is_script_unmodified():
        pytest.skip("rnn_sentiment.py has uncommitted edits to its constants")
    assert actual == expected


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("name", OTHER_VALUES)
def test_main_changed_hyperparameter_changes_weights_or_raises(name, base):
    def fit_weights(values):
        return torch.nn.utils.parameters_to_vector(fit_classifier(**values)[0].model.parameters())

    values = DEFAULT_CONSTANTS | FAST_CONSTANTS | {"TRAIN_SIZE": 60} | BASES[base]
    before = fit_weights(values)
    for value in set(OTHER_VALUES[name]) - {values[name]}:
        if (base, name, value) in INVALID_COMBINATIONS:
            with pytest.raises(rnn.InputError, match=name):
                fit_weights(values | {name: value})
        else:
            assert not torch.equal(fit_weights(values | {name: value}), before)


INVALID_VALUES = {
    "INPUTFILE_PATH": [None, "", 3],
    "TEXT_COLUMN": [0, True, 1.0, " "],
    "LABEL_COLUMN": [None],
    "PREDICT_ENCODING": ["utf-9"],
    "REFIT": [1],
    "USE_LEXICON": [True, None],
    "ENCODING": ["utf-9", "hex", None],
    "OUTPUT_DIR": [None],
    "PREDICT_PATH": ["", False],
    "TRAIN_SIZE": [0, -5, 1.0, 80.5, "9000", True, float("nan")],
    "SHUFFLE_SPLIT": ["False", 1],
    "SEED": [None, -1, 0.5, 2**70],
    "EMBEDDING_DIM": [0, 50.0, 10**9],
    "HIDDEN_DIM": [-1],
    "EPOCHS": [0, 2.5, "30"],
    "LEARNING_RATE": [0, -0.1, float("inf"), float("nan"), "0.1", np.float64(0.1)],
    "BATCH_SIZE": [0, None, True],
    "CELL": ["LSTM", "rnn", None, ["gru"]],
    "IMPROVED": ["yes"],
}


@pytest.mark.parametrize(
    ("name", "value"), [(n, v) for n in INVALID_VALUES for v in INVALID_VALUES[n]]
)
def test_check_constants_invalid_value_raises_with_constant_name(run_training, name, value):
    with pytest.raises(rnn.InputError, match=f"^{name} must be"):
        run_training(**{name: value})
    assert not any(Path().iterdir())


@pytest.mark.parametrize("name", ["EPOCHS", "PREDICT_PATH"])
def test_check_constants_missing_constant_raises_with_constant_name(name):
    source = replace_once(edit_constants(), f"\n{name} = ", f"\n{name}_ = ")
    with pytest.raises(SystemExit, match=f"{name} is missing"):
        exec(source, {"__name__": "__main__"})


def test_check_constants_accepts_path_objects(run_training):
    run_training(OUTPUT_DIR=Path("results"))
    assert Path("results/model.pt").exists()


def test_main_input_error_prints_one_line_and_exits_1(tmp_path):
    result = run_script(tmp_path, BATCH_SIZE=0)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "Error: BATCH_SIZE must be an int >= 1; it is 0.\n"


@pytest.mark.parametrize("error_type", [rnn.InputError, BrokenPipeError, KeyboardInterrupt])
def test_main_system_exit_suppresses_chained_traceback(monkeypatch, error_type):
    monkeypatch.setattr(sys, "stdout", sys.stdout)  # main() replaces it after a closed pipe
    monkeypatch.setattr(rnn, "check_constants", mock.Mock(side_effect=error_type))
    with pytest.raises(SystemExit) as exception_info:
        rnn.main()
    assert exception_info.value.__suppress_context__
