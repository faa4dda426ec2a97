import codecs
from pathlib import Path

import pytest

SAVED_AS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "crlf twice": lambda text: text.replace(b"\n", b"\r\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "bom": lambda text: codecs.BOM_UTF8 + text,
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "padded": lambda text: b"\n " + text.replace(b" ", b"  ").replace(b"\n", b" \n\n ") + b"\n",
    "no last newline": lambda text: text.rstrip(),
}


@pytest.fixture(scope="session")
def data():
    """The folder of files that Kaldi wrote."""
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def file_of(tmp_path_factory):
    """Put bytes in a file, the same one each time, so that Hypothesis can use it."""
    path = tmp_path_factory.mktemp("kaldi") / "input"

    def write(content):
        path.write_bytes(content)
        return path

    return write


@pytest.fixture(params=SAVED_AS)
def resaved(request, file_of):
    """Put text in a file in each of the ways that editors and shells save it."""
    return lambda text: file_of(SAVED_AS[request.param](text))
