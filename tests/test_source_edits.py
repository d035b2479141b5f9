"""A student's edits to a copy of the script take effect, wherever the copy is run."""

import inspect
import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    EDITS,
    FAST_CONSTANTS,
    apply_edit,
    disable_matplotlib,
    edit_constants,
    read_csv,
    replace_once,
    write_labelled_csv,
)

import rnn_sentiment as rnn


@pytest.fixture
def notebook_namespace():
    """Return the globals of a notebook: __main__, with no __file__."""
    return {"__name__": "__main__"}


@pytest.fixture
def run_source(tmp_path, monkeypatch, notebook_namespace):
    """Return a function that runs source as a notebook cell, and returns the confidences."""

    def run_source(source, directory="data/output"):
        with disable_matplotlib():
            exec(compile(source, "<cell>", "exec"), notebook_namespace)
        return [row["confidence"] for row in read_csv(f"{directory}/predictions.csv")]

    monkeypatch.chdir(tmp_path)
    return run_source


@pytest.mark.parametrize("name", EDITS)
def test_fit_post_source_edit_changes_predictions(run_source, name):
    source = edit_constants(**FAST_CONSTANTS)
    before = run_source(source)
    assert run_source(source) == before
    assert run_source(apply_edit(source, name)) != before


@pytest.mark.parametrize("name", ["momentum", "Adam"])
def test_fit_post_optimizer_edit_works_with_gated_cell(run_source, name):
    source = edit_constants(**FAST_CONSTANTS, CELL="gru")
    assert run_source(apply_edit(source, name)) != run_source(source)


def test_rnn_forward_mean_pooling_edit_ignores_padding(run_source, notebook_namespace):
    run_source(apply_edit(edit_constants(**FAST_CONSTANTS), "mean pooling"))
    model = notebook_namespace["classifier"].model
    texts = [["great", "crew"], ["qzx"], ["lost", "bag", "late", "crew"]]
    batched = model(texts)
    torch.testing.assert_close(batched, torch.cat([model([text]) for text in texts]))

    great, crew = (model.word_embeddings(torch.tensor([model.vocabulary[w]])) for w in texts[0])
    first, hidden = model.step(great, model.init_hidden(1))
    second, _ = model.step(crew, hidden)
    torch.testing.assert_close(batched[:1], model.i2o((first + second) / 2).log_softmax(dim=1))


@pytest.mark.parametrize("index", [0, 20], ids=["in training", "in testing"])
def test_divergence_error_for_division_by_zero_names_both_causes(run_source, index):
    rows = [("great crew", "up"), ("lost bag", "down")] * 10
    rows.insert(index, ("not again", "down"))  # all stop words
    path = str(write_labelled_csv("rows.csv", rows))
    source = apply_edit(edit_constants(**FAST_CONSTANTS | {"INPUTFILE_PATH": path}), "mean pooling")
    with pytest.raises(SystemExit, match="LEARNING_RATE.*divide by zero"):
        run_source(replace_once(source, ".clamp(min=1).unsqueeze(1)", ".unsqueeze(1)"))


def test_rnn_tanh_in_i2h_equals_tanh_cell(run_source):
    edited_confidences = run_source(apply_edit(edit_constants(**FAST_CONSTANTS), "tanh"))
    assert edited_confidences == run_source(edit_constants(**FAST_CONSTANTS, CELL="tanh"))


def test_get_epoch_count_uses_edited_epochs_when_improved(run_source, capsys):
    source = edit_constants(
        INPUTFILE_PATH=FAST_CONSTANTS["INPUTFILE_PATH"], TRAIN_SIZE=60, IMPROVED=True
    )
    before = run_source(source)
    assert "Epoch 20/20" in capsys.readouterr().err
    assert run_source(replace_once(source, "EPOCHS = None if", "EPOCHS = 2 if")) != before
    assert "Epoch 2/2" in capsys.readouterr().err


def test_build_network_new_argument_trains_saves_and_loads(run_source, notebook_namespace):
    source = edit_constants(**FAST_CONSTANTS)
    before = run_source(source)
    for old, new in {
        "    ) -> None:\n        super().__init__()\n        self.vocabulary = vocabulary\n"
        "        self.hidden_dim": "        leak,\n    ) -> None:\n        super().__init__()\n"
        "        self.leak, self.vocabulary = leak, vocabulary\n        self.hidden_dim",
        "self.i2h(combined))": "self.i2h(combined)) + self.leak * hidden",
        "return RNN(vocabulary, class_count, embedding_dim, hidden_dim, cell": "return RNN("
        "vocabulary, class_count, embedding_dim, hidden_dim, cell, leak=0.1",
    }.items():
        source = replace_once(source, old, new)
    assert run_source(source) != before
    loaded = notebook_namespace["load_classifier"]("data/output/model.pt")
    assert (
        loaded.predict_proba("lost bag")
        == notebook_namespace["classifier"].predict_proba("lost bag")
    ).all()


@pytest.mark.parametrize(
    "order",
    [
        "random.sample(range(len(train_examples)), len(train_examples))",
        "np.random.permutation(len(train_examples))",
        "torch.randperm(len(train_examples))",
    ],
)
def test_seed_generators_makes_added_shuffle_reproducible(run_source, order):
    source, start = edit_constants(**FAST_CONSTANTS), '"""Train by the post\'s recipe."""\n'
    shuffled = replace_once(
        source, start, f"{start}    train_examples = [train_examples[n] for n in {order}]\n"
    )
    first = run_source(shuffled)
    random.random(), np.random.random(), torch.rand(1)
    assert run_source(shuffled) == first != run_source(source)


def test_classifier_repr_is_one_line(classifier):
    assert re.fullmatch(r"<Classifier: \w*RNN, 3 classes>", repr(classifier))


def test_print_states_accepts_classifier_from_earlier_notebook_run(
    run_source, notebook_namespace, capsys
):
    run_source(edit_constants(**FAST_CONSTANTS))
    earlier_classifier = notebook_namespace["classifier"]
    run_source(edit_constants(**FAST_CONSTANTS, CELL="gru"))
    notebook_namespace["print_states"](earlier_classifier, "crew")
    assert re.search(r"crew( [+-]\d\.\d\d){10}\n$", capsys.readouterr().out)


def test_predict_proba_uses_subwords_after_notebook_rerun(run_source, notebook_namespace):
    run_source(edit_constants(**FAST_CONSTANTS, IMPROVED=True))
    earlier_classifier = notebook_namespace["classifier"]
    before = earlier_classifier.predict_proba("thanksalot")
    run_source(edit_constants(**FAST_CONSTANTS))
    assert (earlier_classifier.predict_proba("thanksalot") == before).all()


def test_find_or_download_data_in_notebook_uses_sample_in_working_directory(run_source, capsys):
    Path("data").mkdir()
    Path("data/sample_tweets.csv").write_bytes(Path(FAST_CONSTANTS["INPUTFILE_PATH"]).read_bytes())
    assert len(run_source(edit_constants(EPOCHS=1), "data/output/sample")) == 120
    assert "DEMONSTRATION ON THE SAMPLE" in capsys.readouterr().out


def test_main_in_notebook_trains_redefined_rnn_class(run_source, notebook_namespace):
    with_tanh = run_source(edit_constants(**FAST_CONSTANTS, CELL="tanh"))
    assert run_source(edit_constants(**FAST_CONSTANTS)) != with_tanh
    cell = replace_once(inspect.getsource(rnn.RNN), "self.activation(", "torch.tanh(")
    assert run_source(cell + "\nclassifier = main()") == with_tanh
    assert type(notebook_namespace["classifier"].model) is notebook_namespace["RNN"]


def test_main_in_notebook_assigns_global_classifier(run_source, notebook_namespace):
    run_source(edit_constants(**FAST_CONSTANTS))
    rows = read_csv("data/output/predictions.csv")
    texts = [row["text"].removeprefix("'") for row in rows]
    assert notebook_namespace["classifier"].predict(texts) == [row["predicted"] for row in rows]
