"""The examples and procedures in data/README.md work as written."""

import re
import shutil
from pathlib import Path

import pytest
from documents import (
    FILE_REFERENCE,
    README,
    extract_blocks,
    parse_constants,
    parse_inline_constants,
    read_section,
)
from support import (
    IMPROVED_CONSTANTS,
    SAMPLE_PATH,
    predict_rows,
    read_csv,
    read_examples,
    score_predictor,
    write_csv,
)


def test_reference_quotation_examples_keep_their_quotes(predict_file):
    txt_block, tsv_block = extract_blocks(FILE_REFERENCE, "Input files", language="text")
    assert [row["text"] for row in predict_file("new.txt", txt_block)] == ['"On time" is a joke']
    texts = [row["text"] for row in predict_file("new.tsv", tsv_block)]
    assert texts == ['"Great" crew', '"Never again"']


def test_reference_escaping_table_matches_labelled_csv():
    pairs = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", FILE_REFERENCE, flags=re.M)
    assert len(pairs) == 5
    rows = predict_rows([("text", "note"), *(("fine", value) for value, _ in pairs)])
    assert [row[1] for row in rows[1:]] == [written for _, written in pairs]


def test_reference_scoring_example_prints_metrics_of_both_models(run_training, capsys):
    [program] = extract_blocks(FILE_REFERENCE, "Compare two models")
    examples = read_examples(SAMPLE_PATH)[480:]
    write_csv("checked.csv", [("text", "label"), *((row.text, row.label) for row in examples)])
    expected = []
    for epochs in 1, 5:
        classifier = run_training(OUTPUT_DIR="data/my_model", EPOCHS=epochs)
        expected.append(f"{score_predictor(classifier.predict, examples)['Macro-F1']:.3f}")
    capsys.readouterr()
    exec(program, {})
    assert re.findall(r"macro avg +\S+ +\S+ +(\S+)", capsys.readouterr().out) == expected
    assert expected[0] != expected[1]


@pytest.fixture
def readme_training_constants(run_training):
    """Copy the sample into data/, and return the README's training constants, writing to out/."""
    Path("data").mkdir()
    shutil.copy(SAMPLE_PATH, "data")
    return (
        IMPROVED_CONSTANTS
        | parse_constants(extract_blocks(README, "Your own data")[0])
        | {"OUTPUT_DIR": "out"}
    )


def prepend_rows(path, checked):
    rows = [{"text": text, "airline_sentiment": label} for text, label in checked] + read_csv(path)
    header = list(rows[-1])
    write_csv(path, [header, *([row.get(name, "") for name in header] for row in rows)])


def test_reference_retraining_steps_learn_corrected_labels(run_training, readme_training_constants):
    steps = read_section(FILE_REFERENCE, "Correct and retrain")
    third_step = re.search(r"\n3\. (.*?)\n4\. ", steps, flags=re.S)[1]
    retraining = parse_inline_constants(third_step)
    prediction_constants = readme_training_constants | {"PREDICT_PATH": "new.txt"}
    texts = [f"@air the {noun} was zonked" for noun in ("seat", "app", "bag")]
    Path("new.txt").write_text("\n".join(texts), encoding="utf-8")
    run_training(**readme_training_constants)
    run_training(**prediction_constants)

    checked = [(row["text"], "positive") for row in read_csv("out/labelled.csv")]  # step 1
    prepend_rows(readme_training_constants["INPUTFILE_PATH"], checked)  # step 2
    run_training(**prediction_constants | retraining)  # step 3
    run_training(**prediction_constants)  # step 4

    assert "positive" not in [row["predicted"] for row in read_csv("out/labelled.1.csv")]
    assert [row["predicted"] for row in read_csv("out/labelled.csv")] == ["positive"] * 3


def test_reference_comparison_steps_keep_test_rows(run_training, readme_training_constants):
    steps = read_section(FILE_REFERENCE, "Compare two models")
    settings = readme_training_constants | parse_inline_constants(steps) | {"EPOCHS": 1}

    def get_test_texts():
        run_training(**settings)
        return [row["text"] for row in read_csv("out/predictions.csv")]

    before = get_test_texts()
    prepend_rows(settings["INPUTFILE_PATH"], [("zonked", "positive"), ("blarg", "negative")])
    settings["TRAIN_SIZE"] += 2
    assert get_test_texts() == before
