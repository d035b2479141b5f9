"""Helpers for the tests and the benchmark. None depends on the script's own constants."""

import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import nltk
import pytest

import rnn_sentiment as rnn

ROOT_DIRECTORY = Path(__file__).parent.parent
SCRIPT_PATH = ROOT_DIRECTORY / "rnn_sentiment.py"
SAMPLE_PATH = ROOT_DIRECTORY / "data/sample_tweets.csv"
FIXTURES_DIRECTORY = ROOT_DIRECTORY / "tests/fixtures"
CASES_DIRECTORY = FIXTURES_DIRECTORY / "cases"  # small, model-written and model-labelled files
SMALL_CHECKPOINT_PATH = FIXTURES_DIRECTORY / "format_3/linear.pt"
DEFAULT_PATH = "data/twitter-airline-sentiment/Tweets.csv"
TWEETS_PATH = ROOT_DIRECTORY / DEFAULT_PATH
PROCESS_TIMEOUT = 600  # seconds for any process that a test starts
USER_NLTK_PATHS = list(nltk.data.path)

DEFAULT_CONSTANTS = {
    "IMPROVED": False,
    "SEED": 0,
    "EMBEDDING_DIM": 50,
    "HIDDEN_DIM": 10,
    "EPOCHS": 30,
    "LEARNING_RATE": 0.001,
    "BATCH_SIZE": 1,
    "CELL": "linear",
    "REMOVE_STOP_WORDS": True,
    "CLEAN_TEXT": False,
    "USE_LEXICON": False,
    "INPUTFILE_PATH": DEFAULT_PATH,
    "TEXT_COLUMN": "text",
    "LABEL_COLUMN": "airline_sentiment",
    "ENCODING": "utf-8-sig",
    "TRAIN_SIZE": 9000,
    "SHUFFLE_SPLIT": False,
    "REFIT": False,
    "OUTPUT_DIR": "data/output",
    "PREDICT_PATH": None,
    "PREDICT_ENCODING": "utf-8-sig",
    "DATA_URL": "no-address",  # an invalid URL, which fails before any socket is opened
}
IMPROVED_CONSTANTS = {
    "IMPROVED": True,
    "EMBEDDING_DIM": 64,
    "HIDDEN_DIM": 32,
    "EPOCHS": None,
    "LEARNING_RATE": 0.01,
    "BATCH_SIZE": 64,
    "CELL": "lstm",
    "REMOVE_STOP_WORDS": False,
    "CLEAN_TEXT": True,
    "USE_LEXICON": True,
}
FAST_CONSTANTS = {
    "INPUTFILE_PATH": str(SAMPLE_PATH),
    "TRAIN_SIZE": 0.8,
    "EPOCHS": 1,
    "BATCH_SIZE": 16,
}
CELL_TYPES = ["linear", "tanh", "relu", "gru", "lstm"]
MODEL_CONSTANTS = {
    **{cell: {"CELL": cell} for cell in CELL_TYPES},
    "improved": IMPROVED_CONSTANTS | {"EPOCHS": 2},
    "improved-gru": IMPROVED_CONSTANTS | {"EPOCHS": 2, "CELL": "gru"},
}
I2H_SOURCE = "nn.Linear(embedding_dim + hidden_dim, hidden_dim)"
DENSE_GRADIENT_EDITS = {  # in RNN and in GatedRNN
    "sparse=True)\n        self.i2h": "sparse=False)\n        self.i2h",
    "sparse=True)\n        self.cell": "sparse=False)\n        self.cell",
}
LAST_STEP_SOURCE = "scores = self.i2o(at_last_word(history, lengths))"
MEAN_POOLING_SOURCE = """\
sums = torch.stack(history).cumsum(dim=0)  # [words, texts, embedding + hidden]
        counts = torch.tensor(lengths).clamp(min=1).unsqueeze(1)  # [texts, 1]
        scores = self.i2o(at_last_word(sums.unbind(), lengths) / counts)"""
EDITS = {  # the README's exercises, as {old source: new source}
    "tanh": {I2H_SOURCE: f"nn.Sequential({I2H_SOURCE}, nn.Tanh())"},
    "momentum": DENSE_GRADIENT_EDITS
    | {"lr=LEARNING_RATE, foreach": "lr=LEARNING_RATE, momentum=0.9, foreach"},
    "Adam": DENSE_GRADIENT_EDITS
    | {"torch.optim.SGD(model.parameters()": "torch.optim.Adam(model.parameters()"},
    "mean pooling": {LAST_STEP_SOURCE: MEAN_POOLING_SOURCE},
}


def patch_constants(**overrides):
    """Return a context manager that sets the default constants, with these overrides."""
    return mock.patch.multiple(rnn, **DEFAULT_CONSTANTS | overrides)


def make_tokenizer(**overrides):
    with patch_constants(**overrides):
        return rnn.make_tokenizer(use_stemming=True, lexicon={})


def read_examples(path, **overrides):
    with patch_constants(**overrides):
        return rnn.read_examples(Path(path))


def split_examples(examples, **overrides):
    with patch_constants(**overrides):
        return rnn.split_examples(examples, rnn.TRAIN_SIZE)


def make_examples(pairs):
    return [rnn.Example(row_number, *pair) for row_number, pair in enumerate(pairs, start=1)]


@contextmanager
def disable_matplotlib():
    """Make the import of matplotlib fail, since plotting is slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        yield


def run_main(**overrides):
    """Call main() in this process, and raise the error that caused any SystemExit."""
    with patch_constants(**overrides):
        try:
            return rnn.main()
        except SystemExit as system_exit:
            raise system_exit.__context__ from None


def fit_classifier(**overrides):
    """Train in a temporary directory. Return the classifier and its test examples."""
    with tempfile.TemporaryDirectory() as directory, disable_matplotlib():
        classifier = run_main(**overrides | {"OUTPUT_DIR": directory})
        return classifier, read_examples(Path(directory, "predictions.csv"), LABEL_COLUMN="actual")


@contextmanager
def write_temporary_dataset(train_examples, test_examples):
    """Write both sets to one CSV, and yield the constants that split it back into them."""
    with tempfile.TemporaryDirectory() as directory:
        pairs = [(example.text, example.label) for example in [*train_examples, *test_examples]]
        path = str(write_labelled_csv(Path(directory, "rows.csv"), pairs))
        yield {"INPUTFILE_PATH": path, "TRAIN_SIZE": len(train_examples), "SHUFFLE_SPLIT": False}


def fit_on_examples(train_examples, test_examples=None, **overrides):
    """Return a trained classifier. The default test set is duplicates, so nothing is calibrated."""
    with write_temporary_dataset(train_examples, test_examples or train_examples) as data_constants:
        return fit_classifier(**overrides | data_constants)[0]


def predict_rows(rows, name="new.csv", dialect=None, **overrides):
    """Write the rows to a file and predict it. Return the rows of labelled.csv, header first."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(SMALL_CHECKPOINT_PATH, Path(directory, "model.pt"))
        path = write_csv(Path(directory, name), rows, **dialect or {})
        run_main(PREDICT_PATH=path, OUTPUT_DIR=directory, **overrides)
        with open(Path(directory, "labelled.csv"), encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))


def get_input_fields(labelled_rows):
    field_count = labelled_rows[0].index("predicted")
    return [row[:field_count] for row in labelled_rows]


def score_predictor(predict, test_examples):
    _, texts, y_true = zip(*test_examples, strict=True)
    return rnn.compute_metrics(list(y_true), list(predict(texts)))


def edit_constants(**overrides):
    """Return the script's source, with the constants edited as a user would edit them."""
    source = SCRIPT_PATH.read_text(encoding="utf-8")
    for name, value in DEFAULT_CONSTANTS.items():
        line = f"{name} = {overrides.get(name, value)!a}"
        if name in IMPROVED_CONSTANTS and name not in ("IMPROVED", *overrides):
            line = f"{name} = {IMPROVED_CONSTANTS[name]!a} if IMPROVED else {value!a}"
        pattern = re.compile(f"^{name} = .*", flags=re.M)
        source = replace_once(source, pattern.search(source)[0] + "\n", line + "\n")
    return source


def replace_once(source, old, new):
    assert source.count(old) == 1, f"{old!r} occurs {source.count(old)} times in the script"
    return source.replace(old, new)


def apply_edit(source, name):
    for old, new in EDITS[name].items():
        source = replace_once(source, old, new)
    return source


def write_script(directory, **overrides):
    path = Path(directory, SCRIPT_PATH.name)
    path.write_text(edit_constants(**overrides), encoding="utf-8")
    return path


def run_python(directory, *arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=PROCESS_TIMEOUT,
    )


def run_script(directory, environment=None, **overrides):
    return run_python(directory, write_script(directory, **overrides), **environment or {})


@contextmanager
def start_script(directory, preexec_fn=None, **overrides):
    """Yield the script's process. It is killed after PROCESS_TIMEOUT, so no read can hang."""
    command = [sys.executable, write_script(directory, **overrides)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=directory, preexec_fn=preexec_fn, **pipes) as process:
        watchdog = threading.Timer(PROCESS_TIMEOUT, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_labelled_csv(path, pairs):
    return write_csv(path, [("text", "airline_sentiment"), *pairs])


def read_directory(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def print_row(*fields):
    print("|", " | ".join(map(str, fields)), "|", flush=True)
