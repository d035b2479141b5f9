"""Out-of-vocabulary (OOV) words, and texts with no known features."""

import re
import shutil

import pytest
from messages import OOV_RATE_LINE
from support import (
    CASES_DIRECTORY,
    FIXTURES_DIRECTORY,
    IMPROVED_CONSTANTS,
    MODEL_CONSTANTS,
    fit_on_examples,
    make_examples,
    write_labelled_csv,
)

EXAMPLES = make_examples(
    [("great crew!", "up"), ("@air lost bag", "down"), ("@air late", "down")] * 8
)
OOV_TEXTS = ["Ужасный сервис", "サービスが最悪", "", " ", "qzx"]


@pytest.mark.parametrize("model_name", ["linear", "gru", "improved"])
def test_predict_proba_returns_class_priors_for_oov_text(model_name):
    # The post's vocabulary includes the test set's words.
    test_examples = make_examples([("qzx", "up"), ("lost crew", "down")])
    classifier = fit_on_examples(
        EXAMPLES, test_examples, **MODEL_CONSTANTS[model_name] | {"CLEAN_TEXT": True, "EPOCHS": 5}
    )
    for text in *OOV_TEXTS, "@air Ужасный сервис!":
        assert classifier.predict_proba(text)[0] == pytest.approx([2 / 3, 1 / 3])
    assert classifier.predict_proba("Ужасный crew")[0] != pytest.approx([2 / 3, 1 / 3], abs=0.005)


@pytest.mark.parametrize("overrides", [{}, IMPROVED_CONSTANTS], ids=["post", "improved"])
def test_has_known_features_uses_numbers_only_in_text_without_words(overrides):
    rows = make_examples(
        [("great 10/10", "up"), ("lost 2024 $ 5", "down"), ("late 2024", "down")] * 8
    )
    classifier = fit_on_examples(rows, **overrides)
    for text in "Ужасный рейс 2024", "Ужасный рейс 2024г", "5 $ за рейс":
        assert classifier.predict_proba(text)[0] == pytest.approx([2 / 3, 1 / 3])
    assert classifier.predict("10/10") == ["up"]


def test_run_prediction_format_3_does_not_count_numbers_as_known_words(
    run_training, predict_file, capsys
):
    shutil.copy(FIXTURES_DIRECTORY / "format_3/improved.pt", "out/model.pt")
    rows = predict_file("new.csv", (CASES_DIRECTORY / "foreign_number.csv").read_bytes())
    # The confidence is the checkpoint's largest class prior.
    assert [(row["known_words"], row["confidence"]) for row in rows] == [("0", "0.368421")] * 3
    capsys.readouterr()
    predict_file("ids.txt", "4100\n4137\n")
    output = capsys.readouterr().out
    assert OOV_RATE_LINE not in output and "only out-of-vocabulary words: 2" in output


@pytest.mark.parametrize("text", ["#NAME?", "#AD?", "NULL", "NA", "nan", "\\N"])
def test_predict_proba_treats_missing_value_as_blank_text(classifier, text):
    assert (classifier.predict_proba(text) == classifier.predict_proba("")).all()


@pytest.mark.parametrize(
    "overrides", [{}, IMPROVED_CONSTANTS | {"CLEAN_TEXT": False}], ids=["post", "improved"]
)
def test_predict_proba_returns_class_priors_for_blank_text(overrides):
    rows = make_examples([("great  \n \t crew", "up"), ("lost bag", "down"), ("late", "down")] * 8)
    classifier = fit_on_examples(rows, **overrides)
    for text in "", "  ", "\n", " \t ", "#NAME?":
        assert classifier.predict_proba(text)[0] == pytest.approx([2 / 3, 1 / 3])


def test_predict_classifies_thai_by_subwords():
    rows = [("บริการดีมากเลย", "up"), ("อาหารดีมากครับ", "up"), ("บริการแย่ที่สุด", "down")] * 8
    classifier = fit_on_examples(make_examples(rows), **IMPROVED_CONSTANTS)
    assert classifier.predict(["โรงแรมแย่ที่สุด", "โรงแรมดีมาก"]) == ["down", "up"]
    assert classifier.predict_proba("โรงแรมดีมาก").max() > 0.75


def test_refit_classifier_computes_class_priors_from_all_rows(run_training):
    rows = [(f"word{n}", "a" if n % 2 else "b") for n in range(7, 0, -1)]
    path = write_labelled_csv("rows.csv", [*rows, ("x", "b"), ("y", "b"), ("z", "a")])
    classifier = run_training(INPUTFILE_PATH=path, TRAIN_SIZE=7, REFIT=True)
    assert classifier.predict_proba("qzx")[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("model_name", ["linear", "improved"])
@pytest.mark.parametrize(
    ("content", "oov_rate", "has_warning"),
    [
        ("crew bag gate qzx\n" * 50, "25.0%", False),
        ("crew qzx zzy xqz\n" * 50, "75.0%", True),
        ("crew qzx\n", "50.0%", False),  # the sample is too small
    ],
    ids=["similar rate", "higher rate", "small sample"],
)
def test_report_oov_rate_warns_only_if_far_above_test_rate(
    run_training, predict_file, capsys, model_name, content, oov_rate, has_warning
):
    rows = [("crew bag", "a"), ("gate", "b")] * 4
    rows += [("crew bag gate yak", "a"), ("gate gate crew zebra", "b")]
    run_training(**MODEL_CONSTANTS[model_name], INPUTFILE_PATH=write_labelled_csv("rows.csv", rows))
    capsys.readouterr()
    predict_file("new.txt", content)
    output, stderr = capsys.readouterr()
    assert re.search(f"{OOV_RATE_LINE}: {oov_rate} here, 25.0% in the test", output)
    assert ("far more out-of-vocabulary words" in stderr) == has_warning


def test_run_prediction_format_2_omits_unsaved_statistics(predict_file, capsys):
    shutil.copy(FIXTURES_DIRECTORY / "format_2/improved.pt", "out/model.pt")
    predict_file("new.txt", "qzx")
    output = capsys.readouterr().out
    assert "whose count was not saved: Accuracy 0.7778" in output and OOV_RATE_LINE not in output
