"""Input files and their expected results. test_csv_reader.py runs every case.

A file is its content, or a path in tests/fixtures/cases. All are model-written and model-labelled.
"""

import bz2
import csv
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from typing import NamedTuple

from support import CASES_DIRECTORY


class ExpectedError(NamedTuple):
    pattern: str


class FileCase(NamedTuple):
    name: str
    content: object
    expected: object
    expected_warnings: tuple  # one pattern per expected warning about line numbers, in order
    constants: dict
    columns: list | None = None  # of labelled.csv, before the prediction columns


def make_training_case(content, expected, *expected_warnings, name="rows.csv", **constants):
    """`expected` is the test rows as (row, text, label), a usable row count, or an error."""
    train_size = 0.8 if isinstance(expected, int) else 2
    defaults = {"LABEL_COLUMN": "label", "TRAIN_SIZE": train_size, "SHUFFLE_SPLIT": train_size < 1}
    return FileCase(
        name, content, expected, expected_warnings, defaults | {"INPUTFILE_PATH": name} | constants
    )


def make_prediction_case(name, content, expected, *expected_warnings, columns=None, **constants):
    """`expected` is each row's text (None if it gets no prediction), or an ExpectedError."""
    return FileCase(
        name, content, expected, expected_warnings, {"PREDICT_PATH": name} | constants, columns
    )


def format_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def compress_zip(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("rows.csv", content)
    return file.getvalue()


def make_tar(content):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo("rows.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


# Lines 1 to 3 are the header and two training rows. The two test rows are on lines 4 to 6.
CSV_PREFIX = "text,label\ngood,positive\nbad,negative\n"
MULTILINE_ROW, UNICODE_ROW = '"Late\nand ""sorry""",negative\n', "Café was great 😍,positive\n"
VALID_CSV = CSV_PREFIX + MULTILINE_ROW + UNICODE_ROW
EXPECTED_TEST_ROWS = [(3, 'Late\nand "sorry"', "negative"), (4, "Café was great 😍", "positive")]
ROWS = [(1, "good", "positive"), (2, "bad", "negative"), *EXPECTED_TEST_ROWS]
COLUMN_NUMBERS = {"TEXT_COLUMN": 1, "LABEL_COLUMN": 2}
AMBIGUOUS_DELIMITER_ERROR = ExpectedError("could be any of .*Add a header")
SKIPPED_ROWS_WARNING = "lack a text or a label, or repeat the header: "
MISSING_TEXT_WARNING = "lack a text, or repeat the header: "
MISSING_LABEL_WARNING = 'the label "{}" counts as missing: '
MERGED_ROWS_WARNING = "span several lines, which is normal .* unescaped .* Rows to check: "
MISSING_FIELDS_WARNING = "too few fields: "
FIELD_COUNT_ERROR = ExpectedError("have different numbers of fields. Add a header")
MISSING_VALUES = r"""
    #NAME? #VALUE! #REF! #DIV/0! #NUM! #NULL! #N/A #ERROR! #NOM? #NOME? #¿NOMBRE? #NAAM? #NAVN?
    #NAMN? #NIMI? #NAZWA? #NAZIV? #NÁZEV? #NÁZOV? #NÉV? #NUME? #IME? #ИМЯ? #ΟΝΟΜΑ? Err:501 Err:540
    #AD? NULL null NA NaN nan <NA> \N
""".split()


def rewrite_rows(header, make_row, **dialect):
    return format_csv([header, *(make_row(*row) for row in ROWS)], **dialect)


EQUIVALENT_CSVS = {
    "clean": VALID_CSV,
    "BOM": "\ufeff" + VALID_CSV,
    "BOM before a quoted field": CSV_PREFIX + "\ufeff" + MULTILINE_ROW + UNICODE_ROW,
    "BOM before an unquoted field": CSV_PREFIX + MULTILINE_ROW + "\ufeff" + UNICODE_ROW,
    "BOM inside a quoted name": VALID_CSV.replace("text,", '"\ufefftext",'),
    "CRLF": VALID_CSV.replace("\n", "\r\n"),
    "CR": VALID_CSV.replace("\n", "\r"),
    "no last newline": VALID_CSV.rstrip(),
    **{
        f"delimiter {delimiter!r}": rewrite_rows(
            ["text", "label"], lambda _, *row: row, delimiter=delimiter
        )
        for delimiter in ";\t|"
    },
    "columns moved": rewrite_rows(["label", "text"], lambda _, text, label: [label, text]),
    "column added": rewrite_rows(["id", "text", "label"], lambda *row: row),
    "unnamed index": rewrite_rows(["", "text", "label"], lambda *row: row),
    "unnamed empty columns": rewrite_rows(
        ["text", "", "label", ""], lambda _, text, label: [text, "", label, ""]
    ),
    "empty fields past the header": VALID_CSV.replace("tive\n", "tive,,\n"),
    "long field elsewhere": rewrite_rows(
        ["text", "label", "log"], lambda _, *row: [*row, "x" * 200_000]
    ),
    "header spelling": VALID_CSV.replace("text,label", " TEXT ,La_bel"),
    "exact name takes precedence": rewrite_rows(["Text", "text", "label"], lambda *row: row),
    "two-line column name": rewrite_rows(["row\nnumber", "text", "label"], lambda *row: row),
    "blank rows": "\n" + CSV_PREFIX + "\n" + MULTILINE_ROW + ",\n  \n" + UNICODE_ROW + ",,,\n",
    "space after delimiter": "label, text\npositive, good\nnegative, bad\n"
    'negative, "Late\nand ""sorry"""\npositive, Café was great 😍\n',
    **{
        f"label {label!r}": CSV_PREFIX + MULTILINE_ROW.replace("negative", label) + UNICODE_ROW
        for label in ("Negative", "negative ", "negative.", "\u00a0NEGATIVE", "ｎegative\u200b\0")
    },
}

TRAINING_CASES = {
    **{
        variant: make_training_case(content, EXPECTED_TEST_ROWS)
        for variant, content in EQUIVALENT_CSVS.items()
    },
    "UTF-16": make_training_case(VALID_CSV.encode("utf-16"), EXPECTED_TEST_ROWS, ENCODING="utf-16"),
    "UTF-16 from a spreadsheet": make_training_case(
        CASES_DIRECTORY / "utf16_training.csv", 80, ENCODING="utf-16"
    ),
    "latin-1": make_training_case(CASES_DIRECTORY / "latin1.csv", 81, ENCODING="latin-1"),
    "delimiter in quotes": make_training_case(
        CSV_PREFIX + '"a, b",negative\n' + UNICODE_ROW,
        [(3, "a, b", "negative"), EXPECTED_TEST_ROWS[1]],
    ),
    "quoted tab file": make_training_case(
        'text\tlabel\na\tx\nb\ty\n"He said ""hi"""\tx\n"a, b"\ty\n',
        [(3, 'He said "hi"', "x"), (4, "a, b", "y")],
    ),
    "literal quotes": make_training_case(
        CASES_DIRECTORY / "literal_quotes.tsv", 81, name="rows.tsv"
    ),
    "R's quotes": make_training_case(
        'text\tlabel\n"a"\t"x"\n"a 15\\" screen"\t"y"\nc\t"X "\nd\t"y"\ne\t"#NAME?"\nf\t""\n',
        [(3, "c", "x"), (4, "d", "y")],
        MISSING_LABEL_WARNING.format(r"#NAME\?") + "1 ",
        SKIPPED_ROWS_WARNING + "1 ",
    ),
    "quotes that belong to a label": make_training_case(
        'text\tlabel\na\t15"\nb\t"a" or "b"\nc\t15"\nd\t"a" or "b"\n',
        [(3, "c", '15"'), (4, "d", '"a" or "b"')],
    ),
    "texts that end in a line break": make_training_case(
        CASES_DIRECTORY / "trailing_newline.csv", 40, LABEL_COLUMN="airline_sentiment"
    ),
    "numeric labels": make_training_case(
        "text,label\na,-1\nb,1\nc,1.0\nd,-1.00\n", [(3, "c", "1"), (4, "d", "-1")]
    ),
    "numeric labels that differ": make_training_case(
        "text,label\na,1\nb,10\nc,1.5\nd,0\ne,1.5\nf,10\n",
        [(5, "e", "1.5"), (6, "f", "10")],
        TRAIN_SIZE=4,
    ),
    # Without a header
    **{
        f"numbered, {delimiter!r}": make_training_case(
            format_csv([row[::-1] for row in ROWS], delimiter=delimiter),
            EXPECTED_TEST_ROWS,
            TEXT_COLUMN=2,
            LABEL_COLUMN=1,
        )
        for delimiter in ",;\t|"
    },
    "numbered, with commas in a .tsv": make_training_case(
        CASES_DIRECTORY / "no_header.tsv", 80, name="rows.tsv", **COLUMN_NUMBERS
    ),
    "numbered, with commas in a tabbed .txt": make_training_case(
        CASES_DIRECTORY / "tabs_no_header.txt", 20, name="rows.txt", **COLUMN_NUMBERS
    ),
    "numbered, with tabs in the texts": make_training_case(
        CASES_DIRECTORY / "tabs_in_texts.csv", 40, **COLUMN_NUMBERS
    ),
    "numbered, with semicolons in the texts": make_training_case(
        CASES_DIRECTORY / "semicolons_in_texts.csv", 40, **COLUMN_NUMBERS
    ),
    # Parsed as written, with a warning
    "unescaped quotes, and spaces after the commas": make_training_case(
        CSV_PREFIX.replace(",", ", ")
        + '"Best crew, positive\nrude, negative\n17", negative\n'
        + UNICODE_ROW,
        [(3, "Best crew, positive\nrude, negative\n17", "negative"), EXPECTED_TEST_ROWS[1]],
        MERGED_ROWS_WARNING + r"1 \(first lines: 4\)",
    ),
    "title rows": make_training_case(
        'Export of 12" records\n"text\n\n' + VALID_CSV,
        EXPECTED_TEST_ROWS,
        r"header: 2 \(first lines: 1, 2\)",
    ),
    "sep line": make_training_case(
        "sep=,\n" + VALID_CSV, EXPECTED_TEST_ROWS, r"above the header: 1 \(first lines: 1\)"
    ),
    "rows above the header": make_training_case(
        CASES_DIRECTORY / "rows_above_header.csv",
        77,
        r"above the header: 3 \(first lines: 1, 2, 3\)",
    ),
    "concatenated files": make_training_case(
        CSV_PREFIX + MULTILINE_ROW + "\ufeffText,Label\n" + UNICODE_ROW,
        EXPECTED_TEST_ROWS,
        SKIPPED_ROWS_WARNING + r"1 \(first lines: 6\)",
    ),
    "concatenated files, quoted header": make_training_case(
        CSV_PREFIX + MULTILINE_ROW + '\ufeff"text","label"\n' + UNICODE_ROW,
        EXPECTED_TEST_ROWS,
        SKIPPED_ROWS_WARNING + r"1 \(first lines: 6\)",
    ),
    "appended file with a BOM": make_training_case(
        CASES_DIRECTORY / "appended_bom.csv", 41, LABEL_COLUMN="airline_sentiment"
    ),
    "short rows": make_training_case(
        VALID_CSV.replace("label", "label,notes"), EXPECTED_TEST_ROWS, MISSING_FIELDS_WARNING + "4 "
    ),
    "incomplete rows": make_training_case(
        VALID_CSV + "no label,\n ,negative\n",
        EXPECTED_TEST_ROWS,
        SKIPPED_ROWS_WARNING + r"2 \(first lines: 7, 8\)",
    ),
    "missing labels": make_training_case(
        CASES_DIRECTORY / "missing_labels.csv",
        80,
        MISSING_LABEL_WARNING.format("NA") + "8 ",
        MISSING_LABEL_WARNING.format("NaN") + "1 ",
        MISSING_LABEL_WARNING.format("N/A") + "1 ",
        MISSING_LABEL_WARNING.format("#N/A") + "1 ",
        MISSING_LABEL_WARNING.format("NULL") + "1 ",
    ),
    **{
        f"missing label {missing!r}": make_training_case(
            f"text,label\na,none\nb,some\nc,{missing}\nN/A,some\nd,none\n",
            [(4, "N/A", "some"), (5, "d", "none")],
            MISSING_LABEL_WARNING.format(missing.strip()) + r"1 \(first lines: 4\)",
        )
        for missing in ("NA", "NaN", "N/A", "#N/A", "NULL", " n/a. ", "<NA>")
    },
    **{
        f"missing value {value}": make_training_case(
            CSV_PREFIX + f"{value},positive\nfine,{value}\nN/A,negative\nnone,positive\n",
            [(5, "N/A", "negative"), (6, "none", "positive")],
            SKIPPED_ROWS_WARNING + r"1 \(first lines: 4\)",
            MISSING_LABEL_WARNING.format(re.escape(value)) + r"1 \(first lines: 5\)",
        )
        for value in MISSING_VALUES
    },
    "exported NULL labels": make_training_case(
        CASES_DIRECTORY / "null_labels.csv",
        40,
        MISSING_LABEL_WARNING.format(r"\\N") + "10 ",
        LABEL_COLUMN="airline_sentiment",
    ),
    "values in unnamed columns": make_training_case(
        CASES_DIRECTORY / "unnamed_columns.csv",
        81,
        r"unnamed columns: 1 \(first lines: 12\)",
        TEXT_COLUMN="v2",
        LABEL_COLUMN="v1",
    ),
    "quote closed by chance": make_training_case(
        VALID_CSV + '"open,negative\n6",positive\n',
        [*EXPECTED_TEST_ROWS, (5, "open,negative\n6", "positive")],
        MERGED_ROWS_WARNING + r"1 \(first lines: 7\)",
    ),
    "a field of two lines": make_training_case(
        CASES_DIRECTORY / "multi_line.csv", 81, MERGED_ROWS_WARNING
    ),
    "a numbered list in a field": make_training_case(
        CASES_DIRECTORY / "numbered_list.csv", 21, MERGED_ROWS_WARNING, LABEL_COLUMN="rating"
    ),
    # Errors
    "wrong encoding": make_training_case(
        VALID_CSV.replace("😍", "").encode("cp1252"),
        ExpectedError('Line 6 .* ENCODING .*"latin-1"'),
    ),
    "late invalid byte": make_training_case(
        b"text,label\r\n" + b"fine,a\r\n" * 9000 + b"\xe9,b", ExpectedError("Line 9002 ")
    ),
    "UTF-16 read as UTF-8": make_training_case(
        VALID_CSV.encode("utf-16"), ExpectedError("Line 1 .* ENCODING")
    ),
    "workbook": make_training_case(
        CASES_DIRECTORY / "workbook.xlsx", ExpectedError("workbook.*save it as CSV")
    ),
    "old workbook": make_training_case(
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ExpectedError("workbook.*save it as CSV")
    ),
    **{
        f"archive, {compress.__module__}.{compress.__name__}": make_training_case(
            compress(VALID_CSV.encode()),
            ExpectedError("INPUTFILE_PATH is .* an archive, unpack it"),
        )
        for compress in (gzip.compress, bz2.compress, lzma.compress, compress_zip, make_tar)
    },
    "tar of a cp1252 file": make_training_case(
        make_tar(b"text,label\ncaf\xe9,a\n"), ExpectedError("Line 1 .* unpack it")
    ),
    "workbook whose fifth byte is a line feed": make_training_case(
        b"PK\x03\x04\n\0\0\0\0\0\x9c", ExpectedError("Line 1 .* workbook")
    ),
    "invalid UTF-16 on a later line": make_training_case(
        CSV_PREFIX.encode("utf-16") + b"\0\xdca\0",
        ExpectedError("Line 4 .* only such line"),
        ENCODING="utf-16",
    ),
    "UTF-16 without a BOM": make_training_case(
        VALID_CSV.encode("utf-16-le"), ExpectedError('Line 1 .*"utf-16-le"'), ENCODING="utf-16"
    ),
    "zstd": make_training_case(b"\x28\xb5\x2f\xfd\x24\x48", ExpectedError("an archive.*unpack it")),
    "RAR": make_training_case(b"Rar!\x1a\x07\x01\x00", ExpectedError("an archive.*unpack it")),
    "Parquet": make_training_case(
        b"PAR1\x15\x04\x15\x90", ExpectedError("Parquet.*save it as CSV")
    ),
    "one invalid byte": make_training_case(
        VALID_CSV.encode() + b"caf\xe9,positive\n",
        ExpectedError("Line 7 .* only such line, fix it.*ENCODING"),
    ),
    "JSON": make_training_case(
        CASES_DIRECTORY / "records.jsonl", ExpectedError("Only tables are read")
    ),
    "unclosed at the end": make_training_case(
        VALID_CSV + '"open,negative\nnext,positive\n', ExpectedError("line 7 has an unclosed")
    ),
    "unclosed before a quote": make_training_case(
        VALID_CSV + '"open,negative\n' + MULTILINE_ROW, ExpectedError("line 7 has an unclosed")
    ),
    "too many fields": make_training_case(
        VALID_CSV + "late, again,negative\n",
        ExpectedError("Line 7 has 3 fields, and the header has 2"),
    ),
    "too many fields, with no header": make_training_case(
        "a,x\nb,y\nc,x,0.5,2\n",
        ExpectedError("Line 3 has 4 fields, and most rows have 2"),
        **COLUMN_NUMBERS,
    ),
    "no text column": make_training_case(
        "Title, 2027\nid;body;label\n", ExpectedError("TEXT_COLUMN.*id.*body")
    ),
    "no label column": make_training_case(
        "id,text,mood\n", ExpectedError("LABEL_COLUMN.*id.*text.*mood")
    ),
    "neither column": make_training_case(
        "sep=;\nid;body\n1;hi\n", ExpectedError("TEXT_COLUMN.*id.*body")
    ),
    "no header": make_training_case(
        "well, ok\tpos\nno, no\tneg\n", ExpectedError("well, ok.*column numbers")
    ),
    "header too low": make_training_case("\n" * 50 + VALID_CSV, ExpectedError("first 50 lines")),
    "no such number": make_training_case(
        VALID_CSV, ExpectedError("LABEL_COLUMN is 4, but 2 column"), TEXT_COLUMN=1, LABEL_COLUMN=4
    ),
    "a first text of 60 lines, with no header": make_training_case(
        CASES_DIRECTORY / "long_first_text.csv",
        ExpectedError("but 1 column.*add a header"),
        **COLUMN_NUMBERS,
    ),
    "a first text of 60 lines, with a header": make_training_case(
        b"text,label\n" + (CASES_DIRECTORY / "long_first_text.csv").read_bytes(), 40
    ),
    "duplicate columns": make_training_case(
        "text,text,label\na,b,c\n", ExpectedError("2 columns match TEXT_COLUMN")
    ),
    "one column for both": make_training_case(
        VALID_CSV, ExpectedError("must be different"), LABEL_COLUMN="Text"
    ),
    "a name and a number": make_training_case(
        VALID_CSV, ExpectedError("of one type"), LABEL_COLUMN=2
    ),
    "empty file": make_training_case("", ExpectedError("No column matches TEXT_COLUMN")),
    "no rows": make_training_case("text,label\n", ExpectedError("0 usable rows")),
    "one class": make_training_case(
        "text,label\na,x\nb,X\n", ExpectedError("LABEL_COLUMN=.* contains 1")
    ),
    "one unique text": make_training_case(
        "text,label\n" + "same,x\nSame!,y\n" * 10,
        ExpectedError(r"20 usable rows are duplicates.*texts: 1\)\. Check TEXT_COLUMN.{,9}$"),
        TRAIN_SIZE=0.8,
        SHUFFLE_SPLIT=True,
    ),
    "201 classes": make_training_case(
        "text,label\n" + "".join(f"a,{n}\n" for n in range(201)),
        ExpectedError("LABEL_COLUMN.* 201"),
    ),
    "long text": make_training_case(
        VALID_CSV + "a" * 100_001 + ",negative\n", ExpectedError("line 7 has 100,001 .*TEXT_COLUMN")
    ),
    "long line": make_training_case(
        VALID_CSV + "a" * 5_000_000, ExpectedError("Line 7 .*1,000,000.*INPUTFILE_PATH")
    ),
}

LAMP_TEXT, CLOCK_TEXT = "the lamp is dreadful", "the clock is superb"
PLAIN_TEXT_LINES = [
    ["late, again", "fine, really"],
    ["call, text, or write", "it broke", "late, again"],
    ["it broke", "Text", "fine"],
    ["it broke", "please call, text"],
    ["a\ttab", "no tab", "one\tmore"],
    ['"open, never closed\u2028same line', "fine"],
]
HEADERLESS_CASES = [
    ("a.csv", "late,a|b|c\nfine,d|e|f\n", ["late", "fine"]),
    ("a.csv", "late,1,a;b\nfine,2,c;d\n", AMBIGUOUS_DELIMITER_ERROR),
    ("a.csv", "late, again;1\nfine;2\nok;3\n", ["late, again", "fine", "ok"]),
    ("a.csv", "fine, really\nlate\n", ["fine, really", "late"]),
    ("a.csv", "late|1\nfine|2\n", ["late", "fine"]),
    ("a.csv", '"late, again",\nfine,\n', ["late, again", "fine"]),
    ("a.csv", "late\nfine, really\nok; good\n", ["late", "fine, really", "ok; good"]),
    ("a.tsv", "late, a, b\t1\nfine, c, d\t2\n", ["late, a, b", "fine, c, d"]),
    ("a.TSV", "late;a\t\nfine;b\t\n", ["late;a", "fine;b"]),
    ("a.txt", '"late\t0\ngreat, crew\t1\n', ['"late', "great, crew"]),
    ("a.txt", "late, again\ngreat, crew\n", ["late, again", "great, crew"]),
    ("a.csv", "late, cold\t1\nfine, warm\t2\n", ["late, cold", "fine, warm"]),
    ("a.csv", "late;1,5\nfine;4,5\n", AMBIGUOUS_DELIMITER_ERROR),
    ("a.csv", "late, cold, slow;1\nfine, warm, quick;2\n", AMBIGUOUS_DELIMITER_ERROR),
    ("a.csv", "late, cold|1\nfine, warm|2\n", AMBIGUOUS_DELIMITER_ERROR),
    ("a.dat", "late,a|b\nfine,c|d\n", AMBIGUOUS_DELIMITER_ERROR),
    ("a.csv", "re\tlate,1\nre\tfine,2\nok,3\n", ["re\tlate", "re\tfine", "ok"]),
    ("a.csv", "late, cold;1\nfine, warm;2\nok;3\n", ["late, cold", "fine, warm", "ok"]),
    ("a.csv", "late, cold\nfine, warm, quick\n", ["late, cold", "fine, warm, quick"]),
    ("a.csv", CASES_DIRECTORY / "optional_field.csv", FIELD_COUNT_ERROR),
    ("a.tsv", "late\t 1\nfine\t 2\t note\n", FIELD_COUNT_ERROR),
    ("a.txt", "late\t1\nfine\t2\tnote\n", FIELD_COUNT_ERROR),
    ("a.csv", CASES_DIRECTORY / "sep_line.csv", ["great crew", "lost my bag"]),
    ("a.csv", "sep=;\r\nlate;1,5\r\nfine;4,5\r\n", ["late", "fine"]),
    ("a.csv", '\ufeff"SEP=,"\nlate,1,a\n', ["late"]),
    ("a.csv", "sep=;\nlate, again\nfine, really\n", ["late, again", "fine, really"]),
    ("a.txt", "sep=\t\nlate\t1\n", ["late"]),
    ("a.txt", "sep=; is a text\nlate\n", ["sep=; is a text", "late"]),
    ("a.csv", "sep=;\n", ExpectedError("no texts")),
    ("a.txt", "", ExpectedError("no texts")),
]

PREDICTION_CASES = {
    # A .txt with one text per line
    **{
        f"prose {lines}": make_prediction_case("a.txt", "\n".join(lines), lines)
        for lines in PLAIN_TEXT_LINES
    },
    "blank line": make_prediction_case(
        "a.TXT", "late\r\n\r\nfine\r\n", ["late", None, "fine"], columns=["text"]
    ),
    "single-column header": make_prediction_case(
        "a.txt", "text\nlate, again\n", ["late, again"], columns=["text"]
    ),
    "single-column header below a blank line": make_prediction_case(
        "a.txt", "\ntext\nlate\n", ["late"]
    ),
    "single-column header, and a quote": make_prediction_case(
        "a.txt",
        CASES_DIRECTORY / "single_column_header.txt",
        ['"On time" is a joke', "lost my bag"],
    ),
    "single-column header, and two unescaped quotes": make_prediction_case(
        "a.txt",
        CASES_DIRECTORY / "single_column_header_merged.txt",
        [
            "great crew",
            '"Best flight ever',
            "lost my bag",
            "rude staff",
            'the screen was only 7"',
            "thanks",
        ],
    ),
    "PREDICT_ENCODING": make_prediction_case(
        "a.txt", "café".encode("cp1252"), ["café"], PREDICT_ENCODING="cp1252"
    ),
    # A .txt that is a table
    **{
        f"table in a .txt, {delimiter!r}": make_prediction_case(
            "a.txt",
            'id,text\n1,late\n2,"two\nlines"\n'.replace(",", delimiter),
            ["late", "two\nlines"],
        )
        for delimiter in ",;|\t"
    },
    "commas in a .txt": make_prediction_case(
        "a.txt",
        CASES_DIRECTORY / "commas_predict.txt",
        [LAMP_TEXT, "well, " + CLOCK_TEXT],
        columns=["id", "text", "shop"],
    ),
    "title in a .txt": make_prediction_case(
        "a.txt",
        CASES_DIRECTORY / "title_predict.txt",
        [LAMP_TEXT, CLOCK_TEXT],
        r"header: 1 \(first lines: 1\)",
    ),
    "spaces in a .txt": make_prediction_case(
        "a.txt", "id, text\n1, late\n2, fine\n", ["late", "fine"]
    ),
    "short rows in a .txt": make_prediction_case(
        "a.txt", "id,text,note\n1,late\n2,fine\n", ["late", "fine"], MISSING_FIELDS_WARNING + "2 "
    ),
    # Tables
    "single column": make_prediction_case(
        "a.csv", 'text\nlate, again\n"a, b"\n""\ntext\n', ["late, again", "a, b", None, "text"]
    ),
    "blank rows": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "blank_rows_predict.csv",
        ["Thanks great crew", None, "You lost my bag", None],
        MISSING_TEXT_WARNING + r"1 \(first lines: 5\)",
        columns=["text", "note"],
    ),
    "literal quotes": make_prediction_case(
        "a.tsv", 'id\ttext\n1\t"Sturdy, they said\n2\ta 15"\n', ['"Sturdy, they said', 'a 15"']
    ),
    "unescaped quotes": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "unescaped_quotes_predict.csv",
        ["Best crew\n2,lost my bag\n3,screen was 12", "great"],
        MERGED_ROWS_WARNING + r"1 \(first lines: 2\)",
    ),
    "unescaped quotes in a single column": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "quotes_one_column.csv",
        [
            "great crew",
            "Best flight ever\nlost my bag\nrude staff\nthe screen was only 7",
            "thanks",
        ],
        MERGED_ROWS_WARNING + r"1 \(first lines: 3\)",
    ),
    "unescaped quotes beside an empty field": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "quotes_empty_field.csv",
        ["Best crew ever,a\n2,lost my bag,\n3,rude staff,b\n4,seat was 17", "ok"],
        MERGED_ROWS_WARNING + r"1 \(first lines: 2\)",
    ),
    "unescaped quotes, and spaces after the commas": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "quotes_spaced.csv",
        ["good", "Best crew ever, pos\nlost my bag, neg\nrude staff, neg\nseat was 17", "ok"],
        MERGED_ROWS_WARNING + r"1 \(first lines: 3\)",
    ),
    "exported missing values": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "null_texts.csv",
        ["great crew", None, None, None, None, None, "N/A"],
        MISSING_TEXT_WARNING + "5 ",
    ),
    "error values": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "excel_errors.csv",
        [None, None, None, None, "#FAIL!", "Lovely crew"],
        MISSING_TEXT_WARNING + r"4 \(first lines: 2, 3, 4, 5\)",
    ),
    "error values in other languages": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "localized_errors.csv",
        [None, None, None, None, "#WHY?", "Err: the app logged me out"],
        MISSING_TEXT_WARNING + r"4 \(first lines: 2, 3, 4, 5\)",
    ),
    "almost error values": make_prediction_case(
        "a.txt", "#name?\n#NAME? again\nN/A\nErr:404", ["#name?", "#NAME? again", "N/A", "Err:404"]
    ),
    "starts like Parquet": make_prediction_case(
        "a.csv", CASES_DIRECTORY / "par1_prefix.csv", ["great crew", "lost my bag"], TEXT_COLUMN=2
    ),
    "almost an archive": make_prediction_case("a.txt", "Rar! Late again", ["Rar! Late again"]),
    "unquoted line break": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "unquoted_newline.csv",
        ["Lovely crew", "The seat was fine", "York", "Late again"],
        MISSING_FIELDS_WARNING + r"2 \(first lines: 3, 4\)",
    ),
    "unescaped quotes, and commas in the rows between": make_prediction_case(
        "a.csv",
        'id,text,label\n1,"Best crew,\n2,lost, again,\n3,a screen of 12",\n',
        ["Best crew,\n2,lost, again,\n3,a screen of 12"],
        MERGED_ROWS_WARNING + r"1 \(first lines: 2\)",
    ),
    **{
        f"lines in a field, {text!r}": make_prediction_case(
            "a.csv", f'id,text,n\n7,"{text}",7\n', [text]
        )
        for text in ("Hi,\nthe lamp broke.", "Paid 1,200.\nIt broke.\nNever again.", "One.\n\nTwo.")
    },
    # Without a header
    **{
        f"numbered, {name} {getattr(content, 'name', content)!r}": make_prediction_case(
            name, content, expected, TEXT_COLUMN=1
        )
        for name, content, expected in HEADERLESS_CASES
    },
    "numbered, second column": make_prediction_case(
        "a.csv",
        CASES_DIRECTORY / "tags_predict.csv",
        [LAMP_TEXT, CLOCK_TEXT],
        columns=["column_1", "column_2", "column_3"],
        TEXT_COLUMN=2,
    ),
    "an optional last field, with a header": make_prediction_case(
        "a.csv",
        "text,gate,note\nlate,1\nfine,2,called\n",
        ["late", "fine"],
        MISSING_FIELDS_WARNING + "1 ",
    ),
    "numbered, but a list": make_prediction_case(
        "a.txt", "a, b\nc, d\n", ["a, b", "c, d"], TEXT_COLUMN=2
    ),
    # Errors
    "empty .txt": make_prediction_case("a.txt", "", ExpectedError("no texts. Check PREDICT_PATH")),
    "empty column": make_prediction_case(
        "a.csv", "id,text\n1,\n", ExpectedError("no texts. Check PREDICT_PATH")
    ),
    "unclosed quote": make_prediction_case(
        "a.csv", 'text\nfine\n"open\nnext\n', ExpectedError("line 3 has an unclosed")
    ),
    "R's row names": make_prediction_case(
        "a.tsv", CASES_DIRECTORY / "r_table.tsv", ExpectedError("3 fields, and the header has 2")
    ),
    "other name": make_prediction_case(
        "a.csv", "body\nhello\n", ExpectedError("TEXT_COLUMN.*body")
    ),
    "other name in a .txt": make_prediction_case(
        "a.txt",
        CASES_DIRECTORY / "other_name_predict.txt",
        ExpectedError("TEXT_COLUMN.*id.*review.*note"),
    ),
    "50,000 columns": make_prediction_case(
        "a.csv", "a," * 49_999 + "a", ExpectedError("^No column matches.{,600}$")
    ),
    "the training file's encoding": make_prediction_case(
        "a.txt",
        "ok\ncafé\n".encode("cp1252"),
        ExpectedError("Line 2 .* PREDICT_ENCODING"),
        ENCODING="cp1252",
    ),
    **{
        f"{file_encoding} read as {configured_encoding}": make_prediction_case(
            "a.txt",
            "late\n".encode(file_encoding),
            ["late"]
            if configured_encoding == file_encoding
            else ExpectedError('Line 1 .* PREDICT_ENCODING .*"utf-16"'),
            PREDICT_ENCODING=configured_encoding,
        )
        for file_encoding in ("utf-16", "utf-16-le", "utf-16-be")
        for configured_encoding in ("cp1252", "latin-1", "utf-8-sig", file_encoding)
    },
    "long text": make_prediction_case(
        "a.txt", "ok\n" + "a" * 500_000, ExpectedError("line 2 has 500,000")
    ),
    # Reading this line to its end would give another error.
    "long line": make_prediction_case(
        "a.csv",
        b"a," * 600_000 + b"\xff",
        ExpectedError("Line 1 .* 1,000,000 characters.*PREDICT_PATH"),
    ),
}
