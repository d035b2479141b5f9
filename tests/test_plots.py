"""report.png."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import CASES_DIRECTORY, MODEL_CONSTANTS, write_labelled_csv

import rnn_sentiment as rnn


@pytest.fixture
def run_with_figure(run_training, monkeypatch):
    """Return a function that trains, and returns the classifier and the matplotlib figure."""
    figure = pytest.importorskip("matplotlib.figure")
    saved_figures, save = [], figure.Figure.savefig
    monkeypatch.setattr(
        figure.Figure, "savefig", lambda f, path: saved_figures.append(f) or save(f, path)
    )
    return lambda **overrides: (run_training(with_figure=True, **overrides), saved_figures[-1])


@pytest.mark.parametrize("refit", [False, True])
def test_plot_losses_plots_training_and_test_loss(run_with_figure, capsys, refit):
    _, figure = run_with_figure(EPOCHS=2, REFIT=refit)
    train_losses, test_losses = (line.get_ydata() for line in figure.axes[0].lines)
    assert [line.get_label() for line in figure.axes[0].lines] == ["training", "test"]
    stderr = capsys.readouterr().err
    for epoch in 0, 1:
        assert (
            f"training loss {train_losses[epoch]:.4f}, test loss {test_losses[epoch]:.4f}" in stderr
        )


@pytest.mark.parametrize(
    ("model_name", "recipe"), [("gru", "post's recipe, gru"), ("improved", "improved recipe, lstm")]
)
def test_plot_report_title_has_recipe_and_metrics(run_with_figure, capsys, model_name, recipe):
    _, figure = run_with_figure(**MODEL_CONSTANTS[model_name])
    accuracy, f1 = re.findall(r"^(?:Accuracy|Macro-F1): (\S+)", capsys.readouterr().out, re.M)
    assert figure.get_suptitle() == f"The {recipe} cell: Accuracy {accuracy}, Macro-F1 {f1}"


@pytest.mark.filterwarnings("error")
def test_plot_confusion_matrix_colors_by_row_proportion_and_shows_counts():
    axes = pytest.importorskip("matplotlib.figure").Figure().subplots()
    rnn.plot_confusion_matrix(
        axes, np.array([[900, 100, 0], [3, 1, 0], [0, 0, 0]]), ["a", "b", "c"]
    )
    [image] = axes.images
    assert image.get_array().tolist() == [[0.9, 0.1, 0], [0.75, 0.25, 0], [0, 0, 0]]
    assert image.get_clim() == (0, 1)
    counts = {text.get_position(): text.get_text() for text in axes.texts}
    assert (counts[0, 0], counts[1, 0], counts[0, 1], len(counts)) == ("900", "100", "3", 9)


@pytest.mark.filterwarnings("error")
def test_plot_report_accepts_any_label(run_with_figure):
    classes = ["$5-$10", r"$\nonsense$", "很好😍", "long " * 50]
    rows = [(f"text {number}", classes[number % 4]) for number in range(40)]
    run_with_figure(INPUTFILE_PATH=write_labelled_csv("rows.csv", rows))
    assert Path("out/report.png").read_bytes().startswith(b"\x89PNG")


def test_save_figure_without_matplotlib_warns_and_leaves_no_stale_figure(run_training, capsys):
    Path("out").mkdir()
    Path("out/report.png").touch()
    run_training()
    assert capsys.readouterr().err.count("pip install matplotlib") == 1
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "model.pt",
        "predictions.csv",
        "report.previous.png",
    ]


def test_plot_report_title_mentions_classes_without_test_rows(run_with_figure):
    _, figure = run_with_figure(INPUTFILE_PATH=CASES_DIRECTORY / "untested_class.csv")
    assert figure.get_suptitle().endswith("omits the classes with no test rows")
