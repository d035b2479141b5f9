"""The CSV reader, tested through main(): the cases in csv_cases.py, and generated rows."""

import contextlib
import csv
import io
import os
import re
import shutil
from pathlib import Path

import pytest
from csv_cases import COLUMN_NUMBERS, PREDICTION_CASES, TRAINING_CASES, ExpectedError
from hypothesis import given
from hypothesis import strategies as st
from messages import LINE_NUMBERS_WARNING, RARE_CLASS_WARNING
from sklearn.svm import LinearSVC
from support import (
    CASES_DIRECTORY,
    IMPROVED_CONSTANTS,
    SMALL_CHECKPOINT_PATH,
    get_input_fields,
    predict_rows,
    read_csv,
    read_directory,
    write_csv,
    write_labelled_csv,
)

import rnn_sentiment as rnn


@pytest.fixture
def run_case(run_training, capsys):
    """Run the case and check its warnings. Return standard output, or None after an error."""

    def run_case(case):
        content = case.content.read_bytes() if isinstance(case.content, Path) else case.content
        Path(case.name).write_bytes(content if isinstance(content, bytes) else content.encode())
        Path("out").mkdir()
        shutil.copy(SMALL_CHECKPOINT_PATH, "out/model.pt")
        if isinstance(case.expected, ExpectedError):
            with pytest.raises(rnn.InputError, match=case.expected.pattern):
                run_training(**case.constants)
            assert read_directory("out") == {"model.pt": SMALL_CHECKPOINT_PATH.read_bytes()}
            return None

        run_training(**case.constants)
        output, stderr = capsys.readouterr()
        # These small files also trigger the rare-class warning, which has its own tests.
        warnings = [
            line
            for line in stderr.splitlines()
            if LINE_NUMBERS_WARNING in line and RARE_CLASS_WARNING not in line
        ]
        assert len(warnings) == len(case.expected_warnings), warnings
        for pattern, warning in zip(case.expected_warnings, warnings, strict=True):
            assert re.search(pattern, warning)
        return output

    return run_case


@pytest.mark.parametrize("case", TRAINING_CASES.values(), ids=TRAINING_CASES)
def test_read_examples_file_case_gives_expected_rows_or_error(run_case, case):
    report = run_case(case)
    if isinstance(case.expected, int):
        assert f"{case.name}, {case.expected} rows\n" in report
    elif not isinstance(case.expected, ExpectedError):
        rows = read_csv("out/predictions.csv")
        assert [(int(row["row"]), row["text"], row["actual"]) for row in rows] == case.expected


@pytest.mark.parametrize("case", PREDICTION_CASES.values(), ids=PREDICTION_CASES)
def test_run_prediction_file_case_gives_expected_texts_or_error(run_case, case):
    run_case(case)
    if not isinstance(case.expected, ExpectedError):
        rows = read_csv("out/labelled.csv")
        column = str(case.constants.get("TEXT_COLUMN", "text"))
        [name] = {column, f"column_{column}"} & set(rows[0])
        assert [row[name] if row["predicted"] else None for row in rows] == case.expected
        if case.columns:
            assert list(rows[0])[: len(case.columns) + 1] == [*case.columns, "predicted"]


@pytest.mark.parametrize(("name", "column"), [("a.tsv", "text"), ("a.tsv", 1), ("a.txt", 1)])
def test_table_reader_reads_tsv_at_most_three_times(predict_file, monkeypatch, name, column):
    """One pass counts the tabs, one checks the quotes, and one parses the rows."""
    completed_passes = []
    original_iter_lines = rnn.TextFile.iter_lines

    def iter_lines_and_count_passes(file):
        yield from original_iter_lines(file)
        completed_passes.append(file)

    monkeypatch.setattr(rnn.TextFile, "iter_lines", iter_lines_and_count_passes)
    predict_file(name, "text\tid\n" + "late again\t1\n" * 100, TEXT_COLUMN=column)
    assert 1 <= len(completed_passes) <= 3


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("r_quotes.tsv", {}),
        ("tabs_in_texts.csv", COLUMN_NUMBERS),
        ("semicolons_in_texts.csv", COLUMN_NUMBERS),
    ],
)
def test_read_examples_classes_have_no_quotes_or_text_fragments(run_training, name, columns):
    classifier = run_training(INPUTFILE_PATH=CASES_DIRECTORY / name, SHUFFLE_SPLIT=True, **columns)
    assert classifier.classes == ["negative", "positive"]


def test_report_rare_classes_lists_labels_and_line_numbers(run_training, capsys):
    run_training(
        INPUTFILE_PATH=CASES_DIRECTORY / "rare_labels.csv", LABEL_COLUMN="label", SHUFFLE_SPLIT=True
    )
    [warning] = [
        line for line in capsys.readouterr().err.splitlines() if RARE_CLASS_WARNING in line
    ]
    assert re.search(r"'Overall view', 'pso'\..*: 3 \(first lines: 2, 83, 84\)", warning)


def test_report_rare_classes_many_classes_give_one_warning(run_training, capsys):
    rows = [("good", f"mistyped {n}") for n in range(118)] + [("good", "up"), ("bad", "down")] * 40
    run_training(INPUTFILE_PATH=write_labelled_csv("rows.csv", rows))
    [warning] = [
        line for line in capsys.readouterr().err.splitlines() if RARE_CLASS_WARNING in line
    ]
    assert "'mistyped 4' and 113 more" in warning


def test_main_suppresses_sklearn_warnings_only_during_run(run_training, recwarn):
    rows = [("good", f"mistyped {n}") for n in range(30)] + [("good", "up"), ("bad", "down")] * 10
    run_training(
        **IMPROVED_CONSTANTS | {"EPOCHS": 1}, INPUTFILE_PATH=write_labelled_csv("rows.csv", rows)
    )
    assert not recwarn.list
    LinearSVC().fit([[n] for n in range(30)], range(30))
    assert recwarn.list, "scikit-learn's warnings must be enabled again after main() returns"


def test_report_rare_classes_detects_header_read_as_row(run_training, capsys):
    run_training(INPUTFILE_PATH=CASES_DIRECTORY / "base.csv", TEXT_COLUMN=1, LABEL_COLUMN=2)
    assert re.search(r"a header row.*'label'.*: 1 \(first lines: 1\)", capsys.readouterr().err)


def test_read_examples_airline_tweets_give_no_warning(tweets_path, run_training, capsys):
    run_training(INPUTFILE_PATH=tweets_path, TRAIN_SIZE=500, BATCH_SIZE=500)
    assert LINE_NUMBERS_WARNING not in capsys.readouterr().err


@given(
    fields=st.lists(st.sampled_from(["fine", "late, again", ""]), min_size=0, max_size=4),
    row_template=st.sampled_from(["{}", "7,{}", "{},7", "7,{},", "7, {}, 7"]),
)
def test_has_merged_rows_detects_rows_between_unescaped_quotes(fields, row_template):
    lines = [row_template.replace("7", "id").format("text")]
    lines += [row_template.format(field) for field in ('"Best crew', *fields, 'a screen of 12"')]
    verbatim_dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "quotechar": None}
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        predict_rows([[line or " "] for line in lines], dialect=verbatim_dialect)
    assert f"Rows to check: 1 ({LINE_NUMBERS_WARNING}: 2)" in stderr.getvalue()


def test_main_prints_first_text_and_label_as_decoded(run_training, predict_file, capsys):
    rows = [("Café\nlate", "Bad."), *((f"text {n}", ["bad", "good"][n % 2]) for n in range(20))]
    write_csv("rows.csv", [("text", "airline_sentiment"), *rows])
    run_training(INPUTFILE_PATH="rows.csv", ENCODING="cp1252", SHUFFLE_SPLIT=True)
    assert "as read: 'CafÃ©\\nlate', 'bad'\n" in capsys.readouterr().out
    predict_file("new.txt", "\n" + "long " * 99)
    assert f"First text, as read: '{('long ' * 12)[:57]}...'\n" in capsys.readouterr().out


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
@pytest.mark.parametrize("constant", ["PREDICT_PATH", "INPUTFILE_PATH"])
def test_text_file_named_pipe_raises_and_preserves_outputs(run_training, predict_file, constant):
    predict_file("new.txt", "great")
    before = read_directory("out")
    os.mkfifo("pipe")
    file_descriptor = os.open("pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(file_descriptor, b"\xff" * 999)  # so that a reader would fail, and not hang this test
    with pytest.raises(rnn.InputError, match=f"{constant} must be a file, not .* a pipe"):
        run_training(**{constant: "pipe"})
    os.close(file_descriptor)
    assert read_directory("out") == before


def make_field_strategy(characters):
    """Generate fields that start with a letter, so that none is blank or a formula."""
    return st.text(st.sampled_from(characters), max_size=8).map(lambda text: f"x{text}")


FIELD_STRATEGY = make_field_strategy('ab ,;\t|"\n\r\\=é😍\u2028\x00')


@given(
    rows=st.lists(
        st.lists(FIELD_STRATEGY | st.sampled_from(["", " a", '"']), min_size=3, max_size=3)
    ),
    header=st.permutations(["text", "label", "a note, or two"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    lineterminator=st.sampled_from(["\r\n", "\n"]),
)
def test_table_reader_round_trips_csv_writer_rows(rows, header, **dialect):
    if dialect["lineterminator"] == "\n":  # before Python 3.13, the writer leaves "\r" unquoted
        rows = [[field.replace("\r", "\n") for field in row] for row in rows]
    rows = [header, ["a", "b", "c"], *rows]
    assert get_input_fields(predict_rows(rows, dialect=dialect)) == rows


@given(
    rows=st.lists(
        st.tuples(make_field_strategy('ab ,|"'), st.sampled_from(["", "a|b", "1"])).map(list),
        min_size=1,
        max_size=9,
    ),
    name_and_delimiter=st.sampled_from([("new.csv", ","), ("new.tsv", "\t")]),
)
def test_choose_dialect_detects_delimiter_of_headerless_csv_or_tsv(rows, name_and_delimiter):
    name, delimiter = name_and_delimiter
    labelled = predict_rows(rows, name, {"delimiter": delimiter}, TEXT_COLUMN=1)
    assert get_input_fields(labelled)[1:] == rows


@given(
    texts=st.lists(make_field_strategy('ab ,;\t|"'), max_size=9),
    delimiter=st.sampled_from(",;\t|"),
)
def test_choose_dialect_prefers_only_delimiter_in_every_row(texts, delimiter):
    rows = [[text, "7"] for text in (*texts, "no delimiter in this one")]
    labelled = predict_rows(rows, dialect={"delimiter": delimiter}, TEXT_COLUMN=1)
    assert get_input_fields(labelled)[1:] == rows


@given(texts=st.lists(make_field_strategy('ab ,;"\\\x85')), has_header=st.booleans())
def test_table_reader_preserves_literal_quotes_in_tsv(texts, has_header):
    rows = [[text, "7"] for text in ('"Open, he said', *texts, '"Whole"', 'a 15"')]
    unquoted_dialect = {"delimiter": "\t", "quoting": csv.QUOTE_NONE, "quotechar": None}
    header, column = ([["text", "id"]], "text") if has_header else ([], 1)
    labelled = predict_rows(header + rows, "new.tsv", unquoted_dialect, TEXT_COLUMN=column)
    assert get_input_fields(labelled)[1:] == rows
