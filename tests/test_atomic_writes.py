"""Atomic writes: no failed, repeated or concurrent run loses an output."""

import os
from pathlib import Path
from unittest import mock

import pytest
import torch
from messages import BACKUP_MESSAGE, EPOCH_LINE
from support import (
    FAST_CONSTANTS,
    MODEL_CONSTANTS,
    SAMPLE_PATH,
    read_csv,
    read_directory,
    run_script,
    write_labelled_csv,
)

import rnn_sentiment as rnn

TRIGGER_TOKEN = "trigger"


@pytest.mark.parametrize("model_name", ["linear", "improved"])
def test_save_results_backs_up_checkpoint_only_if_different(run_training, capsys, model_name):
    run_training(**MODEL_CONSTANTS[model_name])
    first_checkpoint = Path("out/model.pt").read_bytes()
    assert "model.previous.pt" not in capsys.readouterr().err
    for is_repeat in False, True:
        run_training(**MODEL_CONSTANTS[model_name], SEED=1)
        assert ("model.previous.pt" in capsys.readouterr().err) != is_repeat
        contents = read_directory("out")
        assert contents["model.previous.pt"] == first_checkpoint
        assert contents["model.pt"] != first_checkpoint


def test_save_results_backs_up_edited_predictions_csv(run_training, capsys):
    run_training()
    with open("out/predictions.csv", "a") as file:
        file.write("my note")
    annotated = Path("out/predictions.csv").read_bytes()
    for _ in range(2):
        run_training()
        assert Path("out/predictions.previous.csv").read_bytes() == annotated
    assert capsys.readouterr().err.count("predictions.previous.csv") == 1
    with pytest.raises(rnn.InputError, match="overwrite the input"):
        run_training(INPUTFILE_PATH="out/predictions.previous.csv", LABEL_COLUMN="actual")


def test_write_atomically_temporary_file_has_default_mode_in_output_directory(predict_file):
    """On Windows, a file created in a private temporary directory would stay private."""
    temporary_file_modes = {}

    def record_file_modes():
        temporary_file_modes.update({path: path.stat().st_mode for path in Path("out").glob(".*")})

    Path("default_mode_file").touch()
    with register_forward_callback(record_file_modes):
        predict_file("new.txt", TRIGGER_TOKEN)
    assert list(temporary_file_modes.values()) == [Path("default_mode_file").stat().st_mode]
    assert not list(Path("out").glob(".*"))


def test_check_output_paths_read_only_directory_raises_on_first_attempt(
    run_training, monkeypatch, capsys
):
    mock_open = mock.Mock(side_effect=PermissionError("denied"))
    monkeypatch.setattr(os, "open", mock_open)
    with pytest.raises(rnn.InputError, match="OUTPUT_DIR.*: denied"):
        run_training()
    assert mock_open.call_count == 1 and EPOCH_LINE not in capsys.readouterr().err


def test_run_prediction_backs_up_every_edited_output(predict_file, capsys):
    expected_backups = {}
    predict_file("new.txt", "great crew")
    for number in 1, 2, 3:
        with open("out/labelled.csv", "a") as file:
            file.write(f"my correction {number}")
        expected_backups[f"labelled.{number}.csv"] = Path("out/labelled.csv").read_bytes()
        predict_file("new.txt", "great crew")
        assert f"{BACKUP_MESSAGE} {Path(f'out/labelled.{number}.csv')}" in capsys.readouterr().err
    predict_file("new.txt", "great crew")  # identical output, so no backup
    assert BACKUP_MESSAGE not in capsys.readouterr().err
    assert {
        path.name: path.read_bytes() for path in Path("out").glob("labelled.*.csv")
    } == expected_backups


def test_run_prediction_late_parse_error_preserves_outputs(predict_file):
    predict_file("new.txt", "great crew")
    before = read_directory("out")
    with pytest.raises(rnn.InputError, match="line 102 has an unclosed"):
        predict_file("new.csv", "text\n" + "fine\n" * 100 + '"open\n')
    assert read_directory("out") == before


def register_forward_callback(callback):
    """Return a context manager that calls `callback` at the first batch of TRIGGER_TOKEN."""
    pending_callbacks = [callback]

    def run_callback_once(layer, inputs):
        if isinstance(layer, rnn.RNN) and [TRIGGER_TOKEN] in inputs[0] and pending_callbacks:
            pending_callbacks.pop()()

    return torch.nn.modules.module.register_module_forward_pre_hook(run_callback_once)


@pytest.fixture
def train_with_callback(run_training):
    """Return a function that trains, and runs a callback between validation and saving."""

    def train_with_callback(callback, **overrides):
        path = write_labelled_csv("rows.csv", [(TRIGGER_TOKEN, "a"), ("crew", "b")] * 10)
        with register_forward_callback(callback):
            run_training(INPUTFILE_PATH=path, **overrides)

    return train_with_callback


def test_run_prediction_concurrent_runs_preserve_both_outputs(predict_file):
    with register_forward_callback(lambda: predict_file("second.txt", "lost bag")):
        assert [row["text"] for row in predict_file("first.txt", TRIGGER_TOKEN)] == [TRIGGER_TOKEN]
    assert [row["text"] for row in read_csv("out/labelled.1.csv")] == ["lost bag"]


def test_save_results_locked_predictions_csv_still_saves_checkpoint(
    run_training, train_with_callback, lock_file, capsys
):
    run_training()
    before = Path("out/predictions.csv").read_bytes()
    capsys.readouterr()
    with pytest.raises(rnn.InputError, match="predictions.csv was not written"):
        train_with_callback(lambda: lock_file("predictions.csv"))
    assert "\nAccuracy: " in capsys.readouterr().out
    assert rnn.load_classifier("out/model.pt").classes == ["a", "b"]
    assert Path("out/predictions.csv").read_bytes() == before


@pytest.mark.parametrize("with_figure", [True, False])
def test_save_results_locked_predictions_csv_leaves_no_stale_figure(
    run_training, train_with_callback, lock_file, with_figure
):
    run_training()
    Path("out/report.png").write_bytes(b"earlier")
    with pytest.raises(rnn.InputError, match="predictions.csv was not written"):
        train_with_callback(lambda: lock_file("predictions.csv"), with_figure=with_figure)
    contents = read_directory("out")
    assert contents["report.previous.png"] == b"earlier"
    assert contents.get("report.png") != b"earlier"


def test_write_atomically_cleanup_failure_does_not_mask_error(train_with_callback, monkeypatch):
    def simulate_full_disk():
        monkeypatch.setattr(Path, "write_bytes", mock.Mock(side_effect=OSError("disk full")))
        monkeypatch.setattr(Path, "unlink", mock.Mock(side_effect=PermissionError("in use")))

    with pytest.raises(rnn.InputError, match="disk full.*model.pt was not written"):
        train_with_callback(simulate_full_disk)


def test_back_up_file_locked_previous_path_uses_numbered_path(
    run_training, train_with_callback, lock_file
):
    run_training()
    first_checkpoint = Path("out/model.pt").read_bytes()
    train_with_callback(lambda: lock_file("model.previous.pt"))
    assert Path("out/model.1.pt").read_bytes() == first_checkpoint
    assert rnn.load_classifier("out/model.pt").classes == ["a", "b"]


def test_save_results_matplotlib_failure_still_saves_checkpoint(tmp_path):
    pytest.importorskip("matplotlib")
    result = run_script(tmp_path, {"MPLBACKEND": "absent"}, **FAST_CONSTANTS)
    assert result.returncode == 0 and "report.png was not written" in result.stderr
    assert sorted(read_directory(tmp_path / "data/output")) == ["model.pt", "predictions.csv"]


def test_run_training_divergence_preserves_outputs(run_training):
    run_training()
    before = read_directory("out")
    with pytest.raises(rnn.InputError, match="LEARNING_RATE"):
        run_training(LEARNING_RATE=5)
    assert read_directory("out") == before


@pytest.mark.parametrize(
    ("raised_error", "expected_error"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError, rnn.InputError)],
)
def test_save_classifier_failure_preserves_outputs(
    run_training, monkeypatch, raised_error, expected_error
):
    def write_partial_file(path, content):
        path.write_text("half")
        raise raised_error

    run_training()
    before = read_directory("out")
    monkeypatch.setattr(Path, "write_bytes", write_partial_file)
    with pytest.raises(expected_error):
        run_training(SEED=1)
    assert read_directory("out") == before


def test_check_output_paths_output_equal_to_input_raises(run_training):
    run_training()
    run_training(PREDICT_PATH=SAMPLE_PATH)
    before = read_directory("out")
    for overrides in (
        {"INPUTFILE_PATH": "out/../out/predictions.csv", "LABEL_COLUMN": "actual"},
        {"PREDICT_PATH": "out/labelled.csv"},
        {"PREDICT_PATH": SAMPLE_PATH, "INPUTFILE_PATH": "out/labelled.csv"},
    ):
        with pytest.raises(rnn.InputError, match="overwrite.*OUTPUT_DIR"):
            run_training(**overrides)
    assert read_directory("out") == before


@pytest.mark.parametrize("directory", ["file", "file/below", "blocked"])
def test_check_output_paths_unwritable_directory_raises_before_training(
    run_training, capsys, directory
):
    Path("file").touch()
    Path("blocked/model.pt").mkdir(parents=True)
    with pytest.raises(rnn.InputError, match="OUTPUT_DIR"):
        run_training(OUTPUT_DIR=directory)
    assert EPOCH_LINE not in capsys.readouterr().err


def test_check_output_paths_compares_content_if_all_inodes_are_equal(run_training, monkeypatch):
    run_training()
    monkeypatch.setattr(Path, "samefile", lambda first, second: True)
    run_training(SEED=1)
    assert Path("out/model.previous.pt").exists()
    with pytest.raises(rnn.InputError, match="overwrite the input .*predictions.csv"):
        run_training(INPUTFILE_PATH="out/predictions.csv", LABEL_COLUMN="actual")
