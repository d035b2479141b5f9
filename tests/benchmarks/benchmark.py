"""The figures in both READMEs: `python tests/benchmarks/benchmark.py [part ...] [semeval.csv]`.

With no part named, it runs them all. It needs the real Tweets.csv, and Linux or macOS. A path
that ends in .csv names a second data set, with the columns `text` and `label`.
Keep the machine idle meanwhile. This file has the timed parts; benchmark_accuracy.py has the rest.
"""

import pickle
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

sys.path[:0] = map(str, Path(__file__).resolve().parents[1:3])  # tests/ and the checkout

import baselines
import benchmark_accuracy
import torch
from reference_rnn import ReferenceRNN, encode_texts, train_reference_model
from support import (
    CELL_TYPES,
    IMPROVED_CONSTANTS,
    TWEETS_PATH,
    make_tokenizer,
    print_row,
    read_examples,
    write_labelled_csv,
    write_script,
)

import rnn_sentiment as rnn

REFERENCE_UPDATE_COUNT = 3000  # of the 270,000 in a whole run

# A child process inherits its parent's peak memory statistic, so a small parent must start it.
TIMER_SOURCE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]], stderr=subprocess.STDOUT)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
print(status, time.perf_counter() - start, megabytes, file=sys.stderr)
"""
PREDICT_BY_IMPORT_SOURCE = """
import csv, sys, time, rnn_sentiment
texts = [row["text"] for row in csv.DictReader(open(sys.argv[1], encoding="utf-8", newline=""))]
classifier = rnn_sentiment.load_classifier("data/output/model.pt")
start = time.perf_counter()
classifier.predict(texts)
print(time.perf_counter() - start)
"""


class TimedRun(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"

    def format_metrics(self):
        return " / ".join(re.findall(r"^(?:Accuracy|Macro-F1): (\S+)", self.output, flags=re.M))


def time_python(directory, *arguments):
    command = [sys.executable, "-c", TIMER_SOURCE, *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    status, seconds, megabytes = map(float, result.stderr.split())
    assert status == 0, result.stdout
    return TimedRun(seconds, megabytes, result.stdout)


def time_script(directory, **overrides):
    return time_python(
        directory, write_script(directory, **{"INPUTFILE_PATH": str(TWEETS_PATH)} | overrides)
    )


def make_tweets(path, count, word_count=None, class_count=None):
    """Write synthetic texts: halves of real tweets with one label, joined, with a typo in each."""
    generator, by_label, rows = random.Random(0), {}, {}
    examples = read_examples(TWEETS_PATH)
    for example in examples:
        by_label.setdefault(example.label, []).append(example.text.split())
    while len(rows) < count:
        label = generator.choice(examples).label
        first, second, *more = generator.choices(by_label[label], k=2 + (word_count or 0) // 4)
        parts = first[: len(first) // 2] + second[len(second) // 2 :] + sum(more, [])
        text = " ".join(parts[:word_count])
        index = generator.randrange(len(text))
        rows[text[:index] + generator.choice("aeioustr") + text[index:]] = label
    if class_count:
        rows = {f"{text} topic{n % class_count:x}": n % class_count for n, text in enumerate(rows)}
    return str(write_labelled_csv(path, rows.items()))


def time_reference_loop():
    """Return the reference loop's training time, extrapolated, at its best thread count."""
    tokenizer, examples = make_tokenizer(), read_examples(TWEETS_PATH)
    texts, vocabulary_size = encode_texts(tokenizer(e.text) for e in examples)
    classes = sorted({example.label for example in examples})
    rows = range(0, 9000, 9000 // REFERENCE_UPDATE_COUNT)
    texts, targets = [texts[i] for i in rows], [classes.index(examples[i].label) for i in rows]
    default_threads, seconds = torch.get_num_threads(), []
    for threads in 1, default_threads:
        torch.set_num_threads(threads)
        model = ReferenceRNN(vocabulary_size, 3)
        train_reference_model(model, texts[:100], targets[:100])  # warm up
        start = time.perf_counter()
        train_reference_model(model, texts, targets)
        seconds.append((time.perf_counter() - start) * 30 * 9000 / REFERENCE_UPDATE_COUNT)
    return min(seconds)


def benchmark_speed(directory):
    """Time the post's recipe, whole process, against the reference loop's training alone."""
    ratios = {1: [], 64: []}
    for _ in range(3):  # a machine's speed drifts, so each round times the reference again
        reference_seconds = time_reference_loop()
        print_row(
            f"reference loop, from {REFERENCE_UPDATE_COUNT:,} updates", f"{reference_seconds:.0f} s"
        )
        for batch_size in ratios:
            run = time_script(directory, BATCH_SIZE=batch_size)
            ratios[batch_size].append(reference_seconds / run.seconds)
            print_row(
                f"BATCH_SIZE = {batch_size}",
                run,
                f"{ratios[batch_size][-1]:.1f}×",
                run.format_metrics(),
            )
    for batch_size in ratios:
        print_row(
            f"median, BATCH_SIZE = {batch_size}", f"{statistics.median(ratios[batch_size]):.1f}×"
        )


def benchmark_cells(directory):
    """Time the default run with only CELL changed, whole process."""
    runs = {}
    for cell in CELL_TYPES:
        run = runs[cell] = time_script(directory, CELL=cell)
        print_row(
            cell, run, f"{run.seconds / runs['linear'].seconds:.2f}× the time", run.format_metrics()
        )


def benchmark_improved(directory):
    """Time training and evaluation of the improved recipe and the baselines, whole process."""
    runs = {"IMPROVED": time_script(directory, IMPROVED=True)}
    for baseline in ["tfidf", "fasttext"] if find_spec("fasttext") else ["tfidf"]:
        runs[baseline] = time_python(directory, baselines.__file__, baseline, TWEETS_PATH)
    for name, run in runs.items():
        print_row(
            name, run, f"{run.seconds / runs['tfidf'].seconds:.1f}× the time", run.format_metrics()
        )


def benchmark_labelling(directory):
    """Time prediction of 150,000 unique tweets, and of one, against the TF-IDF pipeline."""
    path = make_tweets(directory / "new.csv", 150_000)
    texts = baselines.read_column(path, "text")
    time_script(directory, IMPROVED=True)
    baseline = baselines.fit_tfidf(
        *zip(*[(e.text, e.label) for e in read_examples(TWEETS_PATH)[:9000]], strict=True)
    )
    (directory / "baseline.pickle").write_bytes(pickle.dumps(baseline))

    for _ in range(3):
        baseline_seconds = timeit.timeit(lambda: baseline(texts), number=1)
        by_import = time_python(directory, "-c", PREDICT_BY_IMPORT_SOURCE, path)
        by_import = by_import._replace(seconds=float(by_import.output))
        ratio = f"{baseline_seconds / by_import.seconds:.2f}× the rate"
        print_row("predict alone", f"tfidf {baseline_seconds:.1f} s", f"import {by_import}", ratio)
        baseline_run = time_python(directory, baselines.__file__, "label", "baseline.pickle", path)
        by_path = time_script(directory, PREDICT_PATH=path)
        ratios = f"{baseline_run.seconds / by_path.seconds:.2f}× the rate"
        ratios += f" ({baseline_seconds / by_path.seconds:.2f}× that of tfidf's predict alone)"
        print_row("whole process", f"tfidf {baseline_run}", f"PREDICT_PATH {by_path}", ratios)

    improved_predict = rnn.load_classifier(directory / "data/output/model.pt").predict
    for name, predict in ("tfidf", baseline), ("IMPROVED", improved_predict):
        times = [timeit.timeit(lambda p=predict, t=t: p([t]), number=1) for t in texts[:1000]]
        print_row(f"one text, {name}", f"median {1000 * statistics.median(times):.2f} ms")


def benchmark_memory(directory):
    """Compare prediction's peak memory for many rows or classes with that for 15,000 rows."""
    paths = {n: make_tweets(directory / f"{n}.csv", n) for n in (15_000, 150_000, 1_500_000)}
    topics = make_tweets(directory / "topics.csv", 14_640, class_count=200)
    for classes, training_path, count in (3, str(TWEETS_PATH), 1_500_000), (200, topics, 150_000):
        time_script(directory, IMPROVED=True, INPUTFILE_PATH=training_path)
        small, large = (time_script(directory, PREDICT_PATH=paths[n]) for n in (15_000, count))
        ratio = f"{large.megabytes / small.megabytes:.2f}× the memory"
        print_row(f"{classes} classes, {count:,} rows", large, ratio)


def benchmark_scaling(directory):
    """Compare training the improved recipe on larger files with 14,640 rows, whole process."""
    files = {
        "14,640 rows": make_tweets(directory / "usual.csv", 14_640),
        "10× the rows": make_tweets(directory / "many.csv", 146_400),
        "300 words a text (17×)": make_tweets(directory / "long.csv", 14_640, word_count=300),
    }
    runs = []
    for name, path in files.items():
        runs.append(
            time_script(directory, **IMPROVED_CONSTANTS, INPUTFILE_PATH=path, TRAIN_SIZE=0.6)
        )
        time_ratio, memory_ratio = (runs[-1][i] / runs[0][i] for i in (0, 1))
        print_row(name, runs[-1], f"{time_ratio:.1f}× the time", f"{memory_ratio:.1f}× the memory")


TIMED_PARTS = {
    "speed": benchmark_speed,
    "cells": benchmark_cells,
    "improved": benchmark_improved,
    "labelling": benchmark_labelling,
    "memory": benchmark_memory,
    "scaling": benchmark_scaling,
}


def main(arguments):
    parts = TIMED_PARTS | benchmark_accuracy.PARTS
    names = [argument for argument in arguments if not argument.endswith(".csv")]
    second_dataset_path = next(
        (argument for argument in arguments if argument.endswith(".csv")), None
    )
    if not set(names) <= set(parts):
        sys.exit(f"The parts are: {', '.join(parts)}.")
    if not (TWEETS_PATH.exists() and rnn.read_lexicon()):
        sys.exit("Run the script with IMPROVED = True first, to download its data and lexicons.")
    for name in names or parts:
        print(f"\n{name}: {parts[name].__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory) if name in TIMED_PARTS else second_dataset_path)


if __name__ == "__main__":
    main(sys.argv[1:])
