import contextlib
import os
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import hypothesis
import nltk
import pytest
import torch
from support import (
    DEFAULT_PATH,
    FAST_CONSTANTS,
    MODEL_CONSTANTS,
    TWEETS_PATH,
    disable_matplotlib,
    fit_classifier,
    read_csv,
    run_main,
    start_script,
)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)

# Model-written stubs of NLTK's two lexicons, in the same file formats.
LEXICON_FILES = {
    "sentiment/vader_lexicon.zip": {
        "vader_lexicon/vader_lexicon.txt": "great\t3.0\nthanks\t2.0\nsplendid\t3.0\n"
        "lost\t-2.0\nawful\t-3.0\nghastly\t-3.0\n:(\t-2.0"
    },
    "corpora/opinion_lexicon.zip": {
        "opinion_lexicon/positive-words.txt": "; notes\n\ngreat\nsplendid\nroomy\n",
        "opinion_lexicon/negative-words.txt": "; notes\n\nawful\nghastly\ncramped\n",
    },
}


@pytest.fixture(scope="session", autouse=True)
def stub_lexicon_directory(tmp_path_factory):
    """Install the stubs for every test and subprocess, so that none downloads a lexicon."""
    directory = tmp_path_factory.mktemp("nltk_data")
    for name, files in LEXICON_FILES.items():
        (directory / name).parent.mkdir()
        with zipfile.ZipFile(directory / name, "w") as archive:
            for member, content in files.items():
                archive.writestr(member, content)
    with (
        mock.patch.dict(os.environ, NLTK_DATA=str(directory)),
        mock.patch.object(nltk.data, "path", [str(directory)]),
        mock.patch.object(nltk, "download", return_value=False),
    ):
        yield directory


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "default_run" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def default_process(request, tmp_path_factory):
    """Start the slow default run first, so that it overlaps the other tests."""
    if not (
        TWEETS_PATH.exists() and any("default_run" in i.fixturenames for i in request.session.items)
    ):
        yield None
        return
    directory = tmp_path_factory.mktemp("default_run")
    (directory / DEFAULT_PATH).parent.mkdir(parents=True)
    shutil.copy(TWEETS_PATH, directory / DEFAULT_PATH)
    with start_script(directory) as process:
        yield process, directory


@pytest.fixture
def default_run(tweets_path, default_process):
    """Return the default run's standard output and the rows of its predictions.csv."""
    process, directory = default_process
    output, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return output, read_csv(directory / "data/output/predictions.csv")


@pytest.fixture(scope="session")
def tweets_path():
    if not TWEETS_PATH.exists():
        pytest.skip("needs the real Tweets.csv, which `python rnn_sentiment.py` downloads")
    return TWEETS_PATH


@pytest.fixture(scope="session", params=MODEL_CONSTANTS)
def classifier(request):
    """Return each type of model, briefly trained on the sample."""
    return fit_classifier(**FAST_CONSTANTS | MODEL_CONSTANTS[request.param])[0]


@pytest.fixture
def run_training(tmp_path, monkeypatch):
    """Return a function that calls main() with fast constants, in an empty directory."""

    def run_training(with_figure=False, **overrides):
        with contextlib.nullcontext() if with_figure else disable_matplotlib():
            return run_main(**FAST_CONSTANTS | {"OUTPUT_DIR": "out"} | overrides)

    monkeypatch.chdir(tmp_path)
    return run_training


@pytest.fixture
def predict_file(run_training):
    """Train a model, and return a function that writes a file and predicts its rows."""

    def predict_file(name, content, **overrides):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run_training(PREDICT_PATH=name, INPUTFILE_PATH="gone.csv", **overrides)
        return read_csv("out/labelled.csv")

    run_training()
    return predict_file


@pytest.fixture
def lock_file(monkeypatch):
    """Return a function that locks a file, as Windows does while a program has it open."""
    locked_names = set()

    original_open = Path.open

    def wrap_with_lock_check(move):
        def move_if_unlocked(source, target):
            if {Path(source).name, Path(target).name} & locked_names:
                raise PermissionError("in use")
            return move(source, target)

        return move_if_unlocked

    def open_if_unlocked(path, mode="r", *arguments, **options):
        if path.name in locked_names and mode not in ("r", "rb"):
            raise PermissionError("in use")
        return original_open(path, mode, *arguments, **options)

    monkeypatch.setattr(os, "replace", wrap_with_lock_check(os.replace))
    monkeypatch.setattr(os, "rename", wrap_with_lock_check(os.rename))
    monkeypatch.setattr(Path, "open", open_if_unlocked)
    return locked_names.add
