"""Downloading Tweets.csv from a loopback server, and the fallback to the sample."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nltk
import pytest
from support import DEFAULT_PATH, SAMPLE_PATH, read_csv, run_script

import rnn_sentiment as rnn

CONTENT = SAMPLE_PATH.read_bytes()


class DownloadRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/timeout":
            self.server.finished.wait(10)
        elif self.path == "/missing":
            self.send_error(404)
        else:
            content = self.server.content
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(
                {"/truncated": content[:999], "/wrong": content[::-1]}.get(self.path, content)
            )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(rnn, "POST_FILE_SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(rnn, "DOWNLOAD_TIMEOUT", 0.5)
    with ThreadingHTTPServer(("127.0.0.1", 0), DownloadRequestHandler) as server:
        server.content, server.requests, server.finished = CONTENT, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_download_tweets_valid_file_is_requested_once(run_training, server):
    for _ in range(2):
        run_training(INPUTFILE_PATH=DEFAULT_PATH, DATA_URL=server.url + "/good")
    assert server.requests == ["/good"]
    assert Path(DEFAULT_PATH).read_bytes() == CONTENT
    assert Path("out/model.pt").exists()


@pytest.mark.parametrize(
    ("failure_mode", "cause"),
    [
        ("wrong", "hash"),
        ("truncated", "hash"),
        ("missing", "404"),
        ("timeout", "timed out"),
        ("", "refused"),
    ],
)
def test_download_tweets_failure_leaves_no_file_and_uses_sample(
    run_training, server, capsys, failure_mode, cause
):
    url = f"{server.url}/{failure_mode}"
    if not failure_mode:
        server.shutdown()
        server.server_close()
    run_training(INPUTFILE_PATH=DEFAULT_PATH, DATA_URL=url, TRAIN_SIZE=9000)
    output, stderr = capsys.readouterr()
    assert cause in stderr and "kaggle" in stderr and str(Path(DEFAULT_PATH)) in stderr
    assert not any(Path(DEFAULT_PATH).parent.iterdir())
    assert output.startswith("DEMONSTRATION ON THE SAMPLE")
    assert "0.6362" not in output
    assert [path.name for path in Path("out").iterdir()] == ["sample"]
    assert len(read_csv("out/sample/predictions.csv")) == 120


@pytest.mark.parametrize("url_path", ["/good", "/missing"])
def test_override_download_timeout_restores_socket_timeout(run_training, server, url_path):
    run_training(INPUTFILE_PATH=DEFAULT_PATH, DATA_URL=server.url + url_path)
    assert socket.getdefaulttimeout() is None


def test_download_tweets_failure_without_sample_raises(run_training, server, monkeypatch):
    monkeypatch.setattr(rnn, "SAMPLE_PATH", Path("absent.csv"))
    with pytest.raises(rnn.InputError, match="404.*kaggle"):
        run_training(INPUTFILE_PATH=DEFAULT_PATH, DATA_URL=server.url + "/missing")


def test_find_or_download_data_other_missing_path_raises(run_training, server):
    with pytest.raises(rnn.InputError, match="INPUTFILE_PATH.*mine.csv"):
        run_training(INPUTFILE_PATH="mine.csv", DATA_URL=server.url + "/good")
    assert server.requests == []
    assert not any(Path().iterdir())


def test_download_tweets_standalone_script_saves_real_file(tweets_path, server, tmp_path):
    server.content = tweets_path.read_bytes()
    result = run_script(tmp_path, DATA_URL=server.url + "/good", EPOCHS=1, BATCH_SIZE=64)
    assert "14,640 rows" in result.stdout, result.stderr
    assert (tmp_path / DEFAULT_PATH).read_bytes() == server.content


def test_download_tweets_works_without_nltk_network_timeout(run_training, server, monkeypatch):
    monkeypatch.delattr(nltk.downloader, "NETWORK_TIMEOUT")  # as in nltk 3.9.1
    run_training(INPUTFILE_PATH=DEFAULT_PATH, DATA_URL=server.url + "/good")
    assert Path(DEFAULT_PATH).read_bytes() == CONTENT
