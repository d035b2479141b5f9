"""Backups: no sequence of training runs deletes an output that differs from the latest."""

import os
from pathlib import Path
from unittest import mock

import pytest
from messages import BACKUP_MESSAGE
from support import read_directory


def test_back_up_file_four_trainings_keep_every_output(run_training, capsys):
    pytest.importorskip("matplotlib")
    Path("out").mkdir()
    Path("out/report.png").write_bytes(b"the user's own figure")
    expected = {"report.1.png": b"the user's own figure"}
    for seed, infix in enumerate([".1", ".2", ".previous", ""]):
        run_training(with_figure=True, SEED=seed)
        expected[f"model{infix}.pt"] = Path("out/model.pt").read_bytes()
        expected[f"predictions{infix}.csv"] = Path("out/predictions.csv").read_bytes()
        figure_infix = [".2", ".3", ".previous", ""][seed]  # the user's figure has number 1
        expected[f"report{figure_infix}.png"] = Path("out/report.png").read_bytes()
    assert len(set(expected.values())) == 13
    assert read_directory("out") == expected
    assert BACKUP_MESSAGE in capsys.readouterr().err

    run_training(with_figure=True, SEED=3)  # identical outputs need no backup
    assert read_directory("out") == expected
    assert BACKUP_MESSAGE not in capsys.readouterr().err


def train_and_read_checkpoint(run_training, seed):
    run_training(SEED=seed)
    return Path("out/model.pt").read_bytes()


def test_back_up_file_backup_locked_before_run_keeps_every_model(run_training, lock_file):
    checkpoints = {train_and_read_checkpoint(run_training, seed) for seed in (0, 1)}
    lock_file("model.previous.pt")
    checkpoints |= {train_and_read_checkpoint(run_training, seed) for seed in (2, 3)}
    assert len(checkpoints) == 4 and checkpoints <= set(read_directory("out").values())


@pytest.mark.parametrize("rename_count", [0, 1, 2])
def test_back_up_file_interrupt_between_renames_keeps_every_model(run_training, rename_count):
    checkpoints = {train_and_read_checkpoint(run_training, seed) for seed in (0, 1)}
    original_replace, renamed_paths = os.replace, []

    def rename_or_interrupt(source, target):
        if len(renamed_paths) == rename_count:
            raise KeyboardInterrupt
        renamed_paths.append(source)
        original_replace(source, target)

    with mock.patch.multiple(os, rename=rename_or_interrupt, replace=rename_or_interrupt):
        with pytest.raises(KeyboardInterrupt):
            run_training(SEED=2)
    checkpoints |= {train_and_read_checkpoint(run_training, seed) for seed in (3, 4)}
    assert len(checkpoints) == 4 and checkpoints <= set(read_directory("out").values())
