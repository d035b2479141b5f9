"""The printed report."""

import re
from collections import Counter

import numpy as np
import pytest
from messages import EPOCH_LINE
from support import (
    CASES_DIRECTORY,
    read_csv,
)

import rnn_sentiment as rnn


def test_print_report_accuracy_matches_predictions_csv(run_training, capsys):
    run_training()
    output, stderr = capsys.readouterr()
    rows = read_csv("out/predictions.csv")
    header = "row,text,actual,predicted,p_negative,p_neutral,p_positive,known_words,confidence"
    assert ",".join(rows[0]) == header
    assert all(row["confidence"] == row[f"p_{row['predicted']}"] for row in rows)
    accuracy = sum(row["actual"] == row["predicted"] for row in rows) / 120
    negative = sum(row["actual"] == "negative" for row in rows) / 120
    assert f"\nAccuracy: {accuracy:.4f} (always answering negative: {negative:.4f})" in output
    assert output.startswith("Settings:") and "BATCH_SIZE=16" in output
    assert re.search(rf"{EPOCH_LINE} 1/1, training loss \d\.\d{{4}}, test loss \d", stderr)
    assert "\r" not in stderr


def test_print_report_class_metrics_and_matrix_match_predictions_csv(run_training, capsys):
    run_training()
    class_report, matrix = capsys.readouterr().out.split("actual \\ predicted")
    pairs = Counter((row["actual"], row["predicted"]) for row in read_csv("out/predictions.csv"))
    classes = ["negative", "neutral", "positive"]
    assert any(pairs[a, b] != pairs[b, a] for a in classes for b in classes)
    for name in classes:
        row = [pairs[name, other] for other in classes]
        column = [pairs[other, name] for other in classes]
        precision, recall = pairs[name, name] / max(1, sum(column)), pairs[name, name] / sum(row)
        assert re.search(rf"{name} +{precision:.4f} +{recall:.4f} +\S+ +{sum(row)}\n", class_report)
        assert [name, *map(str, row)] in [line.split() for line in matrix.splitlines()]


@pytest.mark.parametrize(
    ("classes", "headings"),
    [
        (["negative", "somewhat positive"], "negative somewhat positive"),
        (list("abcdefghijkl"), "a b c d e f g h i j k l"),
        ([f"{n}_is_a_long_name" for n in range(10)], " ".join(f"{n}_is_a_l" for n in range(10))),
        (list(map(str, range(30))), None),
    ],
)
def test_print_confusion_matrix_truncates_headings_or_omits_wide_matrix(capsys, classes, headings):
    rnn.print_confusion_matrix(np.eye(len(classes), dtype=int), classes)
    header_match = re.search(r"actual \\ predicted +(.*)", output := capsys.readouterr().out)
    assert (header_match and " ".join(header_match[1].split())) == headings
    assert ("report.png" in output) == (headings is None)


def test_sort_classes_orders_numeric_labels_by_value():
    assert (
        rnn.sort_classes(["10", "other", "2", "-1", "1.5", "nan"])
        == "-1 1.5 2 10 nan other".split()
    )


def test_run_training_orders_rating_classes_by_value(run_training, capsys):
    run_training(
        INPUTFILE_PATH=CASES_DIRECTORY / "ratings.csv", LABEL_COLUMN="label", SHUFFLE_SPLIT=True
    )
    ratings = [str(rating) for rating in range(1, 11)]
    assert re.search(r"actual \\ predicted(.*)", capsys.readouterr().out)[1].split() == ratings
    assert rnn.load_classifier("out/model.pt").classes == ratings
