"""Prediction, through PREDICT_PATH and from Python."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from support import FIXTURES_DIRECTORY, MODEL_CONSTANTS, write_csv, write_labelled_csv

import rnn_sentiment as rnn

PREDICTION_COLUMNS = [
    "predicted",
    "p_negative",
    "p_neutral",
    "p_positive",
    "known_words",
    "confidence",
]


def test_run_prediction_csv_preserves_rows_and_columns(predict_file):
    rows = predict_file("new.csv", 'id;Text;predicted\n7;great crew;mine\n8;;\n9;"lost; bag";\n')
    assert list(rows[0]) == ["id", "Text", "predicted", "predicted_new", *PREDICTION_COLUMNS[1:]]
    input_fields = [list(row.values())[:3] for row in rows]
    assert input_fields == [["7", "great crew", "mine"], ["8", "", ""], ["9", "lost; bag", ""]]
    great, lost = rnn.load_classifier("out/model.pt").predict(["great crew", "lost; bag"])
    assert [row["predicted_new"] for row in rows] == [great, "", lost]


def test_run_prediction_blank_rows_get_empty_prediction_fields(predict_file, capsys):
    rows = predict_file("new.csv", "id,text\n1,great\n\n3, \nid,text\n5,lost\n")
    assert [row["id"] for row in rows] == ["1", "", "3", "id", "5"]
    assert [[bool(row[name]) for name in PREDICTION_COLUMNS] for row in rows] == [
        [is_text] * len(PREDICTION_COLUMNS) for is_text in (True, False, False, False, True)
    ]
    output, stderr = capsys.readouterr()
    assert "Labelled 2 texts" in output
    assert "2 (first lines: 4, 5)" in stderr


def test_predict_rows_long_file_is_chunked_with_same_predictions(predict_file):
    content, batch_sizes = "great crew\n\nlost bag\nlate again\n\n\nthanks\n", []

    def record_batch_size(layer, inputs):
        if isinstance(layer, rnn.RNN):
            batch_sizes.append(len(inputs[0]))

    short = predict_file("new.txt", content)
    with torch.nn.modules.module.register_module_forward_pre_hook(record_batch_size):
        long = predict_file("new.txt", content * 900)
    assert max(batch_sizes) <= 3000
    for name in "text", "predicted", "known_words":
        assert [row[name] for row in long] == [row[name] for row in short] * 900


@pytest.mark.parametrize(("model_name", "has_hint"), [("linear", True), ("improved", False)])
def test_run_prediction_reports_mode_and_improved_hint(
    run_training, predict_file, capsys, model_name, has_hint
):
    run_training(**MODEL_CONSTANTS[model_name])
    capsys.readouterr()
    predict_file("new.txt", "great", IMPROVED=has_hint)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Nothing is being trained while PREDICT_PATH is set")
    assert ("IMPROVED = True" in lines[-1]) == has_hint


@pytest.mark.parametrize(("model_name", "lexicon_word_count"), [("linear", "0"), ("improved", "1")])
def test_run_prediction_known_words_counts_training_and_lexicon_words(
    run_training, predict_file, model_name, lexicon_word_count
):
    rows = [(f"crew {n}", "ab"[n % 2]) for n in range(8)] + [("zebra", "a"), ("yak", "b")]
    run_training(**MODEL_CONSTANTS[model_name], INPUTFILE_PATH=write_labelled_csv("rows.csv", rows))
    rows = predict_file("new.txt", "crew\nzebra yak\nghastly\n")
    assert [row["known_words"] for row in rows] == ["1", "0", lexicon_word_count]


@pytest.mark.parametrize("model_name", ["linear", "improved"])
def test_run_prediction_txt_reads_text_per_line_and_counts_oov_texts(
    run_training, predict_file, capsys, model_name
):
    run_training(**MODEL_CONSTANTS[model_name])
    rows = predict_file("new.TXT", 'great crew\r\n\r\n"qqq, zzz\u2028xxx\r\n@nobody привет !\r\n')
    assert list(rows[0]) == ["text", *PREDICTION_COLUMNS]
    assert [row["text"] for row in rows][:3] == ["great crew", "", '"qqq, zzz\u2028xxx']
    assert [row["known_words"] for row in rows] == ["2", "", "0", "0"]
    assert "only out-of-vocabulary words: 2" in capsys.readouterr().out


def test_run_prediction_uses_checkpoint_constants(predict_file, capsys):
    accuracy = rnn.load_classifier("out/model.pt").calibration.test_score["Accuracy"]
    before = predict_file("new.txt", "The crew, great!")
    assert (
        predict_file("new.txt", "The crew, great!", CLEAN_TEXT=True, CELL="?", IMPROVED=True)
        == before
    )
    assert (
        f"\nOn its 120 non-duplicate test rows: Accuracy {accuracy:.4f}" in capsys.readouterr().out
    )


def test_run_prediction_without_checkpoint_raises(run_training):
    with pytest.raises(rnn.InputError, match="no model at .* Train one first"):
        run_training(PREDICT_PATH=write_csv("new.csv", [["text"], ["hi"]]))


def test_predict_single_string_is_one_text(classifier):
    assert classifier.predict("great crew") == classifier.predict(["great crew"])
    assert classifier.predict_proba("great crew").shape == (1, 3)


def test_predict_empty_input_returns_empty_output(classifier):
    assert classifier.predict([]) == []
    assert classifier.predict_proba([]).shape == (0, 3)


def test_predict_missing_value_raises_type_error(classifier):
    with pytest.raises(TypeError, match=r'index 1 is not a string: nan.*fillna\(""\)'):
        classifier.predict(["fine", float("nan")])


def test_predict_dataframe_raises_type_error(classifier):
    class DataFrame(dict):
        columns = ["text"]

    with pytest.raises(TypeError, match="Pass the column"):
        classifier.predict(DataFrame(text=["great", "late"]))


def test_classifier_pickle_round_trip_preserves_probabilities(classifier):
    texts = ["great crew", "ghastly, lost my bag :("]
    expected = classifier.predict_proba(texts)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(classifier)).predict_proba(texts), expected
    )


def test_print_model_names_saved_label_column_and_classes(run_training, capsys):
    rows = [(f"text {number}", number % 5, number % 2) for number in range(20)]
    path = write_csv("rows.csv", [("text", "rating", "feedback"), *rows])
    run_training(INPUTFILE_PATH=path, LABEL_COLUMN="feedback")
    assert "Training: 16 rows (0: 8, 1: 8)\n" in capsys.readouterr().out
    run_training(PREDICT_PATH=path, LABEL_COLUMN="rating")
    expected = "model.pt predicts the column 'feedback' with the classes ['0', '1']\n"
    assert expected in capsys.readouterr().out


def test_print_model_format_1_names_only_classes(predict_file, capsys):
    shutil.copy(FIXTURES_DIRECTORY / "format_1/linear.pt", "out/model.pt")
    predict_file("new.txt", "great crew")
    expected = "predicts a column with the classes ['negative', 'neutral', 'positive']\n"
    assert expected in capsys.readouterr().out
