"""The README's code blocks run as written, and its links resolve."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
import torch
from documents import FILE_REFERENCE, README, extract_blocks, parse_constants, read_section
from support import (
    CELL_TYPES,
    DEFAULT_CONSTANTS,
    FAST_CONSTANTS,
    MEAN_POOLING_SOURCE,
    PROCESS_TIMEOUT,
    ROOT_DIRECTORY,
    SAMPLE_PATH,
    disable_matplotlib,
    fit_classifier,
    patch_constants,
    read_csv,
    replace_once,
    run_python,
    run_script,
    write_script,
)


def test_readme_own_data_examples_run(tmp_path):
    training_block, prediction_block, program = extract_blocks(README, "Your own data")
    (tmp_path / "data").mkdir()
    shutil.copy(SAMPLE_PATH, tmp_path / "data")

    trained = run_script(tmp_path, **parse_constants(training_block))
    assert "IMPROVED=True" in trained.stdout, trained.stderr

    (tmp_path / "new.txt").write_text("Thanks, great crew!\nYou lost my bag again\n")
    labelled = run_script(tmp_path, **parse_constants(training_block + prediction_block))
    assert labelled.returncode == 0, labelled.stderr
    rows = read_csv(tmp_path / "data/my_model/labelled.csv")
    assert [row["predicted"] for row in rows] == ["positive", "negative"]

    expected = re.search(r"# (\[.*\])", program)[1]
    assert run_python(tmp_path, "-c", program).stdout.splitlines()[0] == expected


def test_readme_mean_pooling_matches_benchmarked_edit():
    mean_pooling, _, _ = extract_blocks(README, "For students")
    assert mean_pooling.split() == MEAN_POOLING_SOURCE.split()


def test_readme_print_states_example_runs(tmp_path):
    _, program, _ = extract_blocks(README, "For students")
    write_script(tmp_path, **FAST_CONSTANTS)
    lines = run_python(tmp_path, "-c", program).stdout.splitlines()
    assert lines[-3] == "Removed as stop words: you, have, not, my"
    assert [line.split()[0] for line in lines[-2:]] == ["lost", "bag"]
    assert [len(line.split()) for line in lines[-2:]] == [11, 11]


def test_readme_sample_output_matches_default_run(default_run):
    output, _ = default_run
    shown = re.search(r"```text\n(.*?)```", README, flags=re.S)[1]
    # Rounding on another processor may change a few predictions.
    number = r"(\d+(?:\.\d+)?)"
    words = [r"\s+".join(map(re.escape, part.split())) for part in re.split(number, shown)[::2]]
    printed = re.search(rf"\s*{number}\s*".join(words), output)
    assert printed, "the words differ"
    for actual, expected in zip(printed.groups(), re.findall(number, shown), strict=True):
        tolerance = 0.002 if "." in expected else 5
        assert float(actual) == pytest.approx(float(expected), abs=tolerance)


def test_readme_figure_is_small_png():
    [path] = re.findall(r"!\[.*\]\((.*)\)", README)
    content = (ROOT_DIRECTORY / path).read_bytes()
    assert content.startswith(b"\x89PNG") and len(content) < 100_000


def test_readme_documents_every_constant():
    section = read_section(README, "Constants")
    assert set(DEFAULT_CONSTANTS) <= set(re.findall(r"`([A-Z_]+)`", section))


@pytest.mark.parametrize("cell", CELL_TYPES)
def test_readme_gradient_example_prints_vanishing_norms(tmp_path, capsys, cell):
    _, _, program = extract_blocks(README, "For students")
    program = replace_once(program, "repeat_count = 1", "repeat_count = 9")
    namespace = {}
    with patch_constants(**FAST_CONSTANTS, CELL=cell, OUTPUT_DIR=tmp_path), disable_matplotlib():
        exec(program, namespace)
    tokens = namespace["tokens"]
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[-len(tokens) :]]
    assert len(tokens) > 50 and [token for token, _ in lines] == tokens
    norms = [float(norm) for _, norm in lines]
    assert norms[0] < norms[-1] / 1000


def test_readme_model_lines_compute_the_rnn_output():
    [block] = extract_blocks(README, "The default run")
    model = fit_classifier(**FAST_CONSTANTS)[0].model
    namespace = {"i2h": model.i2h, "i2o": model.i2o, "log_softmax": torch.log_softmax}
    namespace["hidden"] = model.init_hidden(1)
    for token in "lost", "bag":
        embedding = model.word_embeddings(torch.tensor([model.vocabulary[token]]))
        namespace["combined"] = torch.cat((embedding, namespace["hidden"]), dim=1)
        exec(block, namespace)
    torch.testing.assert_close(namespace["output"], model([["lost", "bag"]]))


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
def test_readme_run_and_test_commands_work_in_new_directory(tmp_path):
    write_script(tmp_path, **FAST_CONSTANTS)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_import.py").write_text("def test_import():\n    import rnn_sentiment\n")
    for name in "requirements.txt", "tests/requirements.txt":
        shutil.copy(ROOT_DIRECTORY / name, tmp_path / name)
    # pip must not use the network, so it finds the pinned packages in this environment instead.
    environment = os.environ | {"PIP_NO_INDEX": "1", "PYTHONPATH": sysconfig.get_path("purelib")}
    environment["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    options = {"cwd": tmp_path, "env": environment, "timeout": PROCESS_TIMEOUT}

    commands = re.findall(r"```sh\n(.*)\n```", README)
    for command, expected in zip(commands, ["\nAccuracy: 0.", "1 passed"], strict=True):
        result = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        assert result.returncode == 0 and expected in result.stdout, result.stderr
    assert (tmp_path / ".venv/bin/python").exists()


def test_documents_have_only_the_tested_code_blocks():
    # A new block needs a test in this file or in test_file_reference.py.
    assert (README.count("```") / 2, FILE_REFERENCE.count("```") / 2) == (10, 3)


@pytest.mark.parametrize("name", ["README.md", "data/README.md", "tests/benchmarks/README.md"])
def test_documents_relative_links_resolve(name):
    path = ROOT_DIRECTORY / name
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8"))
    assert links
    for target_name, anchor in links:
        target_path = path.parent / target_name if target_name else path
        assert target_path.is_file()
        if anchor:
            headings = re.findall("^#+ (.*)", target_path.read_text(encoding="utf-8"), flags=re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs
