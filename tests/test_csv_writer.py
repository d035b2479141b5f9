"""The CSV writer: formula escaping, quoting, and reading the output back."""

import codecs
import csv
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CASES_DIRECTORY,
    FAST_CONSTANTS,
    IMPROVED_CONSTANTS,
    fit_classifier,
    make_examples,
    predict_rows,
    read_csv,
    read_examples,
    write_labelled_csv,
    write_temporary_dataset,
)


def round_trip_field(text):
    """Return the field's value in labelled.csv."""
    rows = [["text", "cell"], ["fine", text]]
    return predict_rows(rows, dialect={"quoting": csv.QUOTE_ALL})[1][1]


FORMULAS = [
    "=1+1",
    "+44 call",
    "-so late",
    "@you",
    "\tx",
    "\rx",
    "-1+1",
    "--",
    "- ",
    " +",
    "  =1",
    "\n=1",
    "\0=1",
]


@pytest.mark.parametrize("text", [*FORMULAS, "＝1", "＋a", "－a", "＠a"])
def test_escape_formula_prefixes_formula_with_apostrophe(text):
    assert round_trip_field(text) == "'" + text


@pytest.mark.parametrize("text", ["'=1", "''=1", "'tis"])
def test_escape_formula_does_not_escape_twice(text):
    assert round_trip_field(text) == text


@settings(max_examples=40)
@given(number=st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_escape_formula_leaves_numbers_unchanged(number):
    assert round_trip_field(str(number)) == str(number)


def test_write_predictions_escapes_class_names(run_training, predict_file):
    path = write_labelled_csv("rows.csv", [("great", "=a"), ("lost", "@b")] * 10)
    run_training(**IMPROVED_CONSTANTS, INPUTFILE_PATH=path)
    for row in read_csv("out/predictions.csv"):
        assert row["actual"] == row["predicted"] and row["predicted"] in ("'=a", "'@b")
    assert [row["predicted"] for row in predict_file("new.txt", "great\nlost")] == ["'=a", "'@b"]


def test_write_predictions_writes_bom_and_quotes_all_fields(predict_file):
    predict_file("new.csv", "=name,text\n-1,late;=1+1; 😍\n")
    content = Path("out/labelled.csv").read_bytes()
    assert content.startswith(codecs.BOM_UTF8)
    header, row, end = content.decode("utf-8-sig").split("\r\n")
    assert header.startswith(""""'=name","text","predicted",""")
    assert re.fullmatch(r'"-1","late;=1\+1; 😍"(,"[\w.]+"){6}', row) and end == ""


TEXTS = st.text("'=+-@＝ \t\n\0\",;1a😍", max_size=7).map(lambda text: text + "z")
LABELS = ["+", "-", "-1", "'-", "=a", "'", "@b", "c"]


@settings(max_examples=30)
@given(rows=st.lists(st.tuples(TEXTS, st.sampled_from(LABELS))))
def test_write_predictions_round_trip_preserves_texts_and_labels(rows):
    train_examples = make_examples(("good", label) for label in LABELS)
    with write_temporary_dataset(
        train_examples, make_examples([("@you", "+"), ("''-so", "-"), *rows])
    ) as data_constants:
        test_examples = read_examples(data_constants["INPUTFILE_PATH"])[len(train_examples) :]
        _, read_back = fit_classifier(**FAST_CONSTANTS | data_constants)
    assert [(e.text, e.label) for e in read_back] == [(e.text, e.label) for e in test_examples]
    assert [example.text for example in read_back[:2]] == ["@you", "'-so"]


def test_run_prediction_on_predictions_csv_reproduces_predictions(run_training):
    run_training()
    run_training(PREDICT_PATH="out/predictions.csv")
    before, after = read_csv("out/predictions.csv"), read_csv("out/labelled.csv")
    assert [row["text"] for row in after] == [row["text"] for row in before]
    for name in "predicted", "known_words", "confidence":
        assert [row[f"{name}_new"] for row in after] == [row[name] for row in before]


def test_escape_formula_leaves_sign_labels_unchanged(run_training):
    path = CASES_DIRECTORY / "sign_labels.csv"
    run_training(INPUTFILE_PATH=path, SHUFFLE_SPLIT=True)
    assert {row["actual"] for row in read_csv("out/predictions.csv")} == {"+", "-"}
    run_training(PREDICT_PATH=path)
    rows = read_csv("out/labelled.csv")
    assert {row[name] for row in rows for name in ("airline_sentiment", "predicted")} == {"+", "-"}
