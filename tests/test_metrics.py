"""The metrics, their baselines and their confidence intervals."""

import re

import pytest
from messages import DUPLICATE_COUNT_LINE
from support import (
    CASES_DIRECTORY,
    IMPROVED_CONSTANTS,
    fit_on_examples,
    make_examples,
    write_labelled_csv,
)

import rnn_sentiment as rnn


def make_examples_and_predictions(y_true, y_pred):
    """Return test examples with unique texts, and their predicted labels."""
    return make_examples((f"text {row}", label) for row, label in enumerate(y_true)), list(y_pred)


def print_metrics(test_examples, y_pred, train_examples):
    rnn.print_metrics(
        rnn.compute_metrics([example.label for example in test_examples], y_pred),
        test_examples,
        train_examples,
    )


def test_compute_metrics_macro_f1_averages_classes_in_y_true():
    # F1 is 3/4 for a and 2/3 for b.
    metric_values = rnn.compute_metrics(list("aaaabb"), list("aaacba"))
    assert metric_values == pytest.approx({"Accuracy": 4 / 6, "Macro-F1": (3 / 4 + 2 / 3) / 2})


@pytest.mark.parametrize(("majority_class", "accuracy", "f1"), [("a", 0.75, 3 / 7), ("c", 0, 0)])
def test_print_metrics_baseline_predicts_majority_training_class(
    capsys, majority_class, accuracy, f1
):
    train_examples = make_examples([("x", "b"), ("y", majority_class), ("z", majority_class)])
    print_metrics(*make_examples_and_predictions("aaab", "aabb"), train_examples)
    first, second = capsys.readouterr().out.splitlines()
    assert f"(always answering {majority_class}: {accuracy:.4f})" in first
    assert second.startswith(f"Macro-F1: 0.7333 (always answering {majority_class}: {f1:.4f})")
    assert second.endswith(")") == (majority_class == "a")  # "c" has no test rows


@pytest.mark.parametrize("repeat_count", [1, 3])
@pytest.mark.parametrize(
    ("correct_count", "interval"),
    [(48, "0.682 to 0.882"), (60, "0.940 to 1.000"), (0, "0.000 to 0.060")],
)
def test_print_metrics_wilson_interval_counts_unique_texts(
    capsys, correct_count, interval, repeat_count
):
    test_examples, y_pred = make_examples_and_predictions(
        "a" * 60, "a" * correct_count + "b" * (60 - correct_count)
    )
    print_metrics(test_examples * repeat_count, y_pred * repeat_count, make_examples([("x", "a")]))
    assert capsys.readouterr().out.splitlines()[0].endswith(f"95% interval {interval}")


TRAINING_PAIRS = [("good", "up"), ("bad", "down")] * 4
DUPLICATES = [("RT @jo: GOOD ", "up"), (" bad! https://example.com/1", "down")]


def test_calibrate_classifier_excludes_duplicates_from_saved_metrics(run_training, capsys):
    rows = [*TRAINING_PAIRS, *DUPLICATES, ("good good", "down"), ("bad bad", "down")]
    run_training(
        **IMPROVED_CONSTANTS, INPUTFILE_PATH=write_labelled_csv("rows.csv", rows), TRAIN_SIZE=8
    )
    output = capsys.readouterr().out
    assert "\nAccuracy: 0.7500" in output and f"{DUPLICATE_COUNT_LINE}: 2\n" in output
    assert "\nWithout those duplicates, Accuracy: 0.5000" in output
    calibration = rnn.load_classifier("out/model.pt").calibration
    assert (calibration.test_score["Accuracy"], calibration.test_row_count) == (0.5, 2)


def test_print_report_non_duplicates_have_own_baseline(capsys):
    non_duplicates = [("good 1", "up"), ("good 2", "down"), ("bad 1", "down"), ("bad 2", "down")]
    train_examples = make_examples([*TRAINING_PAIRS, ("good", "up")])
    fit_on_examples(train_examples, make_examples([("good", "up")] * 4 + non_duplicates), EPOCHS=1)
    baselines = re.findall(r"always answering up: ([\d.]+)", capsys.readouterr().out)
    # Accuracy and macro-F1 with 5 of all 8 rows correct, then with 1 of the 4 non-duplicates.
    assert list(map(float, baselines)) == pytest.approx([5 / 8, 5 / 13, 1 / 4, 1 / 5], abs=1e-4)


def test_calibrate_classifier_only_duplicates_saves_no_metrics(run_training, predict_file, capsys):
    run_training(
        **IMPROVED_CONSTANTS,
        INPUTFILE_PATH=write_labelled_csv("rows.csv", TRAINING_PAIRS + DUPLICATES),
        TRAIN_SIZE=8,
    )
    assert "training: 2\nWithout those duplicates, no test rows remain" in capsys.readouterr().out
    assert rnn.load_classifier("out/model.pt").calibration.temperature == pytest.approx(1)
    predict_file("new.txt", "good")
    assert "No test metrics: every test text had a duplicate" in capsys.readouterr().out


@pytest.mark.parametrize(("non_duplicate_count", "is_printed"), [(97, True), (98, False)])
def test_print_report_shows_duplicate_count_only_above_threshold(
    capsys, non_duplicate_count, is_printed
):
    non_duplicates = [(f"good {number}", "up") for number in range(non_duplicate_count)]
    fit_on_examples(
        make_examples(TRAINING_PAIRS), make_examples(DUPLICATES + non_duplicates), EPOCHS=1
    )
    output = capsys.readouterr().out
    assert (DUPLICATE_COUNT_LINE in output) == ("Without those duplicates" in output) == is_printed


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_print_metrics_names_classes_without_test_rows(run_training, capsys, is_shuffled):
    run_training(INPUTFILE_PATH=CASES_DIRECTORY / "untested_class.csv", SHUFFLE_SPLIT=is_shuffled)
    line = re.search("^Macro-F1: .*", capsys.readouterr().out, flags=re.M)[0]
    ending = ")" if is_shuffled else "no test rows: ['neutral']. Set SHUFFLE_SPLIT = True."
    assert line.endswith(ending)

    # A prediction run prints the saved metrics, and could not name the omitted classes.
    saved_metrics = rnn.load_classifier("out/model.pt").calibration.test_score
    assert list(saved_metrics) == (["Accuracy", "Macro-F1"] if is_shuffled else ["Accuracy"])


def test_print_metrics_names_class_whose_test_rows_are_all_duplicates(capsys):
    train_examples = make_examples([*TRAINING_PAIRS, ("so so", "mixed")])
    test_examples = make_examples([("good 1", "up"), ("bad 1", "down"), ("so so", "mixed")])
    fit_on_examples(train_examples, test_examples, EPOCHS=1)
    all_rows, non_duplicates = re.findall("Macro-F1: .*", capsys.readouterr().out)
    assert "'mixed'" not in all_rows and "no test rows: ['mixed']" in non_duplicates
