"""Traces and transcripts as files: JSON lines, which are gzipped if the name says so."""

import base64
import gzip
import json
from pathlib import Path

FORMAT = 1


def read_lines(path):
    content = Path(path).read_bytes()
    content = gzip.decompress(content) if Path(path).suffix == ".gz" else content
    return [json.loads(line) for line in content.splitlines()]


def write_lines(path, lines):
    texts = (json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n" for line in lines)
    content = "".join(texts).encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
    return path


def to_base64(data):
    return base64.b64encode(data).decode()


def from_base64(text):
    return base64.b64decode(text, validate=True)


def address_text(address):
    return "{}:{}".format(*address)


def address_from(text):
    host, port = text.rsplit(":", 1)
    return host, int(port)
