"""Downloading NLTK's lexicons, with its own downloader and a mock urlopen."""

import hashlib
import io
import shutil
import zipfile
from types import SimpleNamespace
from urllib.error import URLError

import nltk
import pytest
from support import IMPROVED_CONSTANTS

import rnn_sentiment as rnn

BASE_URL = "https://nltk.invalid/"
LEXICON_SUBDIRECTORIES = {"vader_lexicon": "sentiment", "opinion_lexicon": "corpora"}


def format_package_xml(name, path):
    content = path.read_bytes()
    unzipped_size = sum(member.file_size for member in zipfile.ZipFile(path).infolist())
    return (
        f'<package id="{name}" subdir="{LEXICON_SUBDIRECTORIES[name]}" '
        f'url="{BASE_URL}{name}.zip" unzip="0" '
        f'size="{len(content)}" unzipped_size="{unzipped_size}" '
        f'checksum="{hashlib.md5(content).hexdigest()}" '
        f'sha256_checksum="{hashlib.sha256(content).hexdigest()}"/>'
    )


@pytest.fixture
def mock_nltk_server(tmp_path, monkeypatch, stub_lexicon_directory):
    """No lexicon is installed. Requests are recorded, and raise `failure` if that is set."""
    zips = {
        name: stub_lexicon_directory / directory / f"{name}.zip"
        for name, directory in LEXICON_SUBDIRECTORIES.items()
    }
    packages = "".join(format_package_xml(name, path) for name, path in zips.items())
    files = {f"{name}.zip": path.read_bytes() for name, path in zips.items()}
    files["index.xml"] = f"<nltk_data><packages>{packages}</packages></nltk_data>".encode()
    mock_nltk_server = SimpleNamespace(
        requests=[], timeouts=set(), failure=None, directory=tmp_path / "nltk"
    )

    def urlopen(url, timeout):
        mock_nltk_server.requests.append(url.removeprefix(BASE_URL))
        mock_nltk_server.timeouts.add(timeout)
        if mock_nltk_server.failure:
            raise mock_nltk_server.failure
        return io.BytesIO(files[url.removeprefix(BASE_URL)])

    mock_nltk_server.directory.mkdir()
    monkeypatch.setattr(nltk.data, "path", [str(mock_nltk_server.directory)])
    monkeypatch.setattr(nltk.downloader, "urlopen", urlopen)
    downloader = nltk.downloader.Downloader(BASE_URL + "index.xml", str(mock_nltk_server.directory))
    monkeypatch.setattr(nltk, "download", downloader.download)
    reader = nltk.corpus.reader.OpinionLexiconCorpusReader
    unloaded = nltk.corpus.util.LazyCorpusLoader("opinion_lexicon", reader, r".*-words\.txt")
    monkeypatch.setattr(nltk.corpus, "opinion_lexicon", unloaded)
    nltk.data.clear_cache()
    yield mock_nltk_server
    nltk.data.clear_cache()


def test_read_lexicon_downloads_missing_lexicons_once(mock_nltk_server, capsys):
    assert "splendid" in rnn.read_lexicon() and "roomy" in rnn.read_lexicon()
    assert mock_nltk_server.requests == ["index.xml", "vader_lexicon.zip", "opinion_lexicon.zip"]
    assert capsys.readouterr().err.splitlines() == [
        f"Downloading NLTK's {name}" for name in LEXICON_SUBDIRECTORIES
    ]


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:99])


def extract_and_delete_archive(path):
    shutil.unpack_archive(path, path.parent)
    path.unlink()


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("vader_lexicon", truncate_file),
        ("opinion_lexicon", truncate_file),
        ("vader_lexicon", extract_and_delete_archive),
    ],
)
def test_read_lexicon_downloads_corrupt_lexicon_again(
    mock_nltk_server, stub_lexicon_directory, name, corrupt
):
    shutil.copytree(stub_lexicon_directory, mock_nltk_server.directory, dirs_exist_ok=True)
    corrupt(mock_nltk_server.directory / LEXICON_SUBDIRECTORIES[name] / f"{name}.zip")
    assert {"thanks", "roomy"} <= set(rnn.read_lexicon())
    assert mock_nltk_server.requests == ["index.xml", f"{name}.zip"]


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (URLError(TimeoutError("timed out")), "timed out"),
        (
            PermissionError("set NLTK_ALLOW_PROXIED_URLOPEN=1"),
            "NLTK_ALLOW_PROXIED_URLOPEN=1",
        ),
    ],
)
def test_read_lexicon_download_failure_warns_once_and_training_continues(
    run_training, mock_nltk_server, capsys, failure, reason
):
    mock_nltk_server.failure = failure
    run_training(**IMPROVED_CONSTANTS | {"EPOCHS": 1}, REFIT=True)
    output, stderr = capsys.readouterr()
    assert mock_nltk_server.requests == ["index.xml"]
    assert stderr.count("Training without them") == stderr.count(reason) == 1
    assert "USE_LEXICON=False" in output
    assert rnn.load_classifier("out/model.pt").constants["use_lexicon"] is False


def test_override_download_timeout_sets_and_restores_nltk_timeout(mock_nltk_server):
    before = nltk.downloader.NETWORK_TIMEOUT
    rnn.read_lexicon()
    assert mock_nltk_server.timeouts == {rnn.DOWNLOAD_TIMEOUT}
    assert nltk.downloader.NETWORK_TIMEOUT == before != rnn.DOWNLOAD_TIMEOUT
