"""The benchmark's baseline classifiers. Each also runs as a separate process:

python peers.py tfidf|fasttext TWEETS_CSV   train on 9,000 rows, then print the test scores
python peers.py label PICKLE TEXTS_CSV      label a file with a pickled TF-IDF pipeline
"""

import csv
import pickle
import sys
import tempfile
from pathlib import Path

from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC


def fit_tfidf(texts, labels, class_weight=None):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = LinearSVC(C=0.3, class_weight=class_weight, random_state=0)
    pipeline = make_pipeline(make_union(words, characters), svm)
    return pipeline.fit(texts, labels).predict


def fit_fasttext(texts, labels):
    import fasttext

    def normalize_whitespace(text):
        return " ".join(text.lower().split())

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "training.txt")
        lines = [
            f"__label__{c} {normalize_whitespace(t)}\n" for t, c in zip(texts, labels, strict=True)
        ]
        path.write_text("".join(lines), encoding="utf-8")
        model = fasttext.train_supervised(str(path), thread=1, verbose=0)
    return lambda new: [
        label.removeprefix("__label__")
        for [label] in model.predict(list(map(normalize_whitespace, new)))[0]
    ]


def read_column(path, name):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def main(command, path, texts_path=None):
    if command == "label":
        predict = pickle.loads(Path(path).read_bytes())
        print(*predict(read_column(texts_path, "text")), sep="\n")
        return
    texts, labels = read_column(path, "text"), read_column(path, "airline_sentiment")
    predict = {"tfidf": fit_tfidf, "fasttext": fit_fasttext}[command](texts[:9000], labels[:9000])
    y_true, y_pred = labels[9000:], predict(texts[9000:])
    print(f"Accuracy: {metrics.accuracy_score(y_true, y_pred):.4f}")
    print(f"Macro-F1: {metrics.f1_score(y_true, y_pred, average='macro'):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
