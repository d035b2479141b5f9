"""The script as a process: reproducibility, signals, encodings, forking and installation."""

import re
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from support import (
    DEFAULT_PATH,
    FAST_CONSTANTS,
    MODEL_CONSTANTS,
    ROOT_DIRECTORY,
    SAMPLE_PATH,
    read_csv,
    read_directory,
    run_python,
    run_script,
    start_script,
    write_csv,
    write_script,
)

import rnn_sentiment as rnn


@pytest.mark.parametrize("model_name", ["linear", "improved"])
def test_main_same_seed_writes_identical_files(model_name, tmp_path):
    for hash_seed in "12":
        overrides = (
            FAST_CONSTANTS
            | MODEL_CONSTANTS[model_name]
            | {"OUTPUT_DIR": hash_seed, "SHUFFLE_SPLIT": True}
        )
        result = run_script(tmp_path, {"PYTHONHASHSEED": hash_seed}, **overrides)
        assert result.returncode == 0, result.stderr
    assert read_directory(tmp_path / "1") == read_directory(tmp_path / "2")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_main_sigint_exits_130_without_traceback(tmp_path):
    # A test run in the background ignores SIGINT, and its children would inherit that.
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_script(tmp_path, reset_sigint, **FAST_CONSTANTS | {"EPOCHS": 10_000}) as process:
        next(line for line in process.stderr if "Epoch 1/" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert not list(tmp_path.glob("data/output/*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX pipe")
def test_main_closed_pipe_exits_141_and_saves_checkpoint(tmp_path):
    with start_script(tmp_path, **FAST_CONSTANTS) as process:
        next(line for line in process.stdout if line.startswith("Test:"))
        process.stdout.close()
        assert not re.search("Traceback|Error|Exception", process.stderr.read())
        assert process.wait() == 141
    assert (tmp_path / "data/output/model.pt").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX limit")
def test_main_full_disk_prints_metrics_and_one_error_line(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"
    write_script(tmp_path, **FAST_CONSTANTS)
    result = run_python(tmp_path, "-Bc", f"import rnn_sentiment; {limit}; rnn_sentiment.main()")
    assert result.returncode == 1 and "\nAccuracy: 0." in result.stdout
    _, error = result.stderr.splitlines()  # the first is the epoch's
    assert error.startswith("Error: Cannot write to OUTPUT_DIR")
    assert not list(tmp_path.glob("data/output/*"))


@pytest.mark.parametrize(
    "environment",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"PYTHONIOENCODING": "cp1252"},
    ],
    ids=["ASCII locale", "cp1252 console"],
)
def test_main_prints_any_label_in_any_console_encoding(environment, tmp_path):
    rows = [("text", "airline_sentiment"), *[("ура 😍", "хорошо"), ("увы 😡", "плохо 👎")] * 5]
    path = str(write_csv(tmp_path / "rows.csv", rows))
    for overrides in {"INPUTFILE_PATH": path, "EPOCHS": 30}, {"PREDICT_PATH": path}:
        result = run_script(tmp_path, environment, **FAST_CONSTANTS | overrides)
        assert result.returncode == 0, result.stderr
    labelled = read_csv(tmp_path / "data/output/labelled.csv")
    assert [(row["text"], row["predicted"]) for row in labelled] == rows[1:]


FORK_SOURCE = """
import os, signal, sys, torch, rnn_sentiment
torch.set_num_threads(2)
torch.rand(2000, 2000).tanh()  # starts the threads that a child will lack
classifier = rnn_sentiment.load_classifier(sys.argv[1])
texts = ["great crew, lost bag, is the flight on time?"] * 2000
expected = classifier.predict(texts)
if os.fork() == 0:
    signal.alarm(30)
    loaded_here = rnn_sentiment.load_classifier(sys.argv[1])
    print(classifier.predict(texts) == loaded_here.predict(texts) == expected, flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, as servers do on Linux")
def test_load_classifier_and_predict_work_after_fork():
    result = run_python(ROOT_DIRECTORY, "-c", FORK_SOURCE, "tests/fixtures/format_2/improved.pt")
    assert result.stdout == "True\n", result.stderr


def test_use_single_thread_restores_thread_count(run_training, request):
    request.addfinalizer(partial(torch.set_num_threads, 1))
    torch.set_num_threads(2)
    run_training().predict("great crew")
    with pytest.raises(rnn.InputError):
        run_training(LEARNING_RATE=5)
    assert torch.get_num_threads() == 2


def test_import_has_no_side_effects(tmp_path):
    result = run_python(
        tmp_path, "-B", "-c", "import rnn_sentiment", PYTHONPATH=str(ROOT_DIRECTORY)
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not any(tmp_path.iterdir())


def test_main_installed_module_runs_outside_checkout(tmp_path):
    source, working_directory, site = tmp_path / "source", tmp_path / "elsewhere", tmp_path / "site"
    source.mkdir()
    write_script(source, TRAIN_SIZE=0.8, EPOCHS=1)
    shutil.copy(ROOT_DIRECTORY / "pyproject.toml", source)
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    result = run_python(tmp_path, "-m", "pip", "install", *offline, "--target", site, source)
    assert result.returncode == 0, result.stderr
    assert (site / f"rnn_sentiment-{rnn.__version__}.dist-info").exists()
    Path(working_directory, DEFAULT_PATH).parent.mkdir(parents=True)
    shutil.copy(SAMPLE_PATH, working_directory / DEFAULT_PATH)
    result = run_python(working_directory, "-m", "rnn_sentiment", PYTHONPATH=str(site))
    assert "\nAccuracy: 0." in result.stdout, result.stderr
