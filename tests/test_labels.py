"""Class names: their spelling, their order, and the spellings that merge."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    CASES_DIRECTORY,
    MODEL_CONSTANTS,
    fit_on_examples,
    make_examples,
    read_csv,
    write_labelled_csv,
)

import rnn_sentiment as rnn

MERGED_SPELLINGS_WARNING = "Label spellings merged"


def test_read_examples_names_class_by_most_frequent_spelling(run_training, capsys):
    run_training(INPUTFILE_PATH=CASES_DIRECTORY / "label_case.csv", SHUFFLE_SPLIT=True)
    output, stderr = capsys.readouterr()
    assert stderr.count(MERGED_SPELLINGS_WARNING) == 1
    assert "'Praise' (19) and 'praise' (1); 'Complaint' (19) and 'COMPLAINT' (1)" in stderr
    assert "Complaint" in output and "complaint" not in output

    classes = ["Complaint", "Praise"]
    classifier = rnn.load_classifier("out/model.pt")
    assert classifier.classes == classes and classifier.predict("awful")[0] in classes
    assert {row["actual"] for row in read_csv("out/predictions.csv")} == set(classes)
    Path("new.txt").write_text("awful")
    run_training(PREDICT_PATH="new.txt")
    [row] = read_csv("out/labelled.csv")
    assert row["predicted"] in classes and {"p_Complaint", "p_Praise"} <= set(row)


@pytest.mark.parametrize(
    ("labels", "classes", "has_warning"),
    [
        (["urgent", "urgent!!"], ["urgent", "urgent!!"], False),
        (["Misc.", "m²", "10.0", "2.0"], ["2.0", "10.0", "m²", "Misc."], False),
        (["up", " up ", "down"], ["down", "up"], False),
        (["it", "IT", "IT", "HR"], ["HR", "IT"], True),
        (["1.0", "1", "1", "0"], ["0", "1"], True),
    ],
)
def test_read_examples_warns_only_of_merged_spellings(
    run_training, capsys, labels, classes, has_warning
):
    path = write_labelled_csv("rows.csv", [("text", label) for label in labels * 10])
    assert run_training(INPUTFILE_PATH=path).classes == classes
    assert (MERGED_SPELLINGS_WARNING in capsys.readouterr().err) == has_warning


@pytest.mark.parametrize("model_name", ["linear", "improved"])
def test_main_label_case_does_not_change_weights(model_name):
    texts = ["great crew", "lost bag", "which gate"] * 4
    state_dicts = []
    for labels in ["a_b", "aa", "c"], ["A_B", "AA", "C"], ["a_b", "aa", "C"]:
        examples = make_examples(zip(texts, labels * 4, strict=True))
        classifier = fit_on_examples(examples, **MODEL_CONSTANTS[model_name] | {"EPOCHS": 1})
        assert classifier.classes == labels
        state_dicts.append(classifier.model.state_dict())
    torch.testing.assert_close(state_dicts[1:], [state_dicts[0]] * 2, rtol=0, atol=0)


@given(labels=st.sets(st.text("ab_1-!", min_size=1, max_size=4)))
def test_sort_classes_ignores_case(labels):
    upper_case_classes = rnn.sort_classes(label.upper() for label in labels)
    assert [label.lower() for label in upper_case_classes] == rnn.sort_classes(labels)
