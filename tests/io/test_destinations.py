"""Where a write goes: through links, to URLs and streams, and under names that promise a format."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dslc as api
from dslc.base.errors import ScriptError
from dslc.io.store import load, save
from dslc.values.lists import ListValue
from tests.io.contents import plain

pytestmark = [pytest.mark.usefixtures("dslc"), pytest.mark.skipif(sys.platform == "win32", reason="links and /dev")]

TWOS = np.full((2, 1), 2.0)


@pytest.mark.parametrize(
    ("link", "real"),
    [
        ("link.csv", "store/m.csv"),
        ("latest", "store/m.csv.gz"),
        ("link.csv.gz", "store/blob"),
        ("a.mtx", "store/m.mtx"),
    ],
)
@pytest.mark.parametrize("dangles", [False, True])
def test_a_link_is_followed(link, real, dangles):
    Path("between").symlink_to(real)
    Path(link).symlink_to("between")
    if not dangles:
        save(np.ones((1, 1)), real, {})
    save(TWOS, link, {})
    assert Path(link).is_symlink()
    assert plain(load(link, {})) == plain(load(real if Path(real).suffix else link, {})) == [[2], [2]]
    assert sorted(os.listdir()) == sorted(["between", link, "store"])


@pytest.mark.parametrize("make", [os.symlink, os.link])
def test_the_mtd_beside_a_link_is_kept_true(make):
    save(np.ones((1, 1)), "store/m.csv", {})
    Path("link.csv").symlink_to("store/m.csv")
    make("store/m.csv.mtd", "link.csv.mtd")
    save(TWOS, "link.csv", {"header": True})
    assert plain(load("link.csv", {})) == plain(load("store/m.csv", {})) == [[2], [2]]
    assert Path("link.csv.mtd").is_symlink() == (make is os.symlink)


def test_a_link_to_a_list_is_followed():
    save(ListValue([1]), "store/run", {})
    Path("latest").symlink_to("store/run")
    save(ListValue([2, 3]), "latest/", {})
    assert Path("latest").is_symlink()
    assert load("store/run", {}).entries == load("latest", {}).entries == [2, 3]


def test_a_circle_of_links_is_refused():
    Path("loop").symlink_to("loop")
    with pytest.raises(ScriptError, match="leads back to itself"):
        save(1, "loop", {})


WRITERS = {
    "a.png": (lambda name: api.run(f'plot(seq(1, 3), file="{name}")'), b"\x89PNG"),
    "a.csv": (lambda name: api.run(f'write([7], "{name}");', dialect="daphne"), b"7\n"),
    "a.dslc": (lambda name: api.Session().save(name), b"PK"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_writer_takes_urls_and_follows_links(name):
    write, start = WRITERS[name]
    Path(name).symlink_to(f"store/{name}")
    write(f"file://{Path.cwd()}/{name}")
    assert Path("store", name).read_bytes().startswith(start)
    with pytest.raises(api.Error, match="not s3://"):
        write(f"s3://box/{name}")


@pytest.mark.parametrize("start", ["file:{}/", "file://{}/", "FILE://localhost{}/", "file:"])
def test_a_file_url_is_a_path(start):
    url = start.format(Path.cwd()) + "my%20data.csv"
    save(TWOS, url, {})
    assert sorted(os.listdir()) == ["my data.csv", "my data.csv.mtd"]
    assert plain(load(url, {})) == [[2], [2]]


@pytest.mark.parametrize("url", ["hdfs:/x", "S3://box/x", "git+ssh://box/x", "file://box/x", "hf://a/b/x"])
def test_another_url_is_refused(url):
    with pytest.raises(ScriptError, match="only local files"):
        save(TWOS, url, {})
    assert not os.listdir()


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_standard_output_keeps_its_order_in_a_file(mode):
    Path("link.csv").symlink_to("/dev/stdout")
    writes = (
        f'write(seq(1, 2), "{name}", format="csv"); print("b")' for name in ("/dev/stdout", "/dev/fd/1", "link.csv")
    )
    Path("main.dml").write_text("\n".join(['print("a")', *writes]))
    with open("log", mode) as log:
        subprocess.run([sys.executable, "-m", "dslc", "run", "main.dml"], stdout=log, check=True)
    assert Path("log").read_text().split() == ["a", *["1.0", "2.0", "b"] * 3]


def test_standard_output_is_where_print_goes(dslc):
    assert dslc.prints('print("a"); write(seq(1, 2), "/dev/stdout", format="csv"); print("b")') == [
        "a",
        "1.0",
        "2.0",
        "b",
    ]
    Path("out.csv").symlink_to("/dev/stdout")
    assert dslc.prints('print("a"); write([1], "out.csv"); print("b");', "--dialect", "daphne") == ["a", "1", "b"]


@pytest.mark.parametrize("name", ["m.pt", "m.ONNX", "m.gif", "m.xlsx", "m.json", "m.pkl.gz", "m.csv.zst", "m.feather"])
@pytest.mark.parametrize("data", [TWOS, ListValue([TWOS])])
def test_the_extension_of_another_format_needs_a_format(name, data):
    with pytest.raises(ScriptError, match="a format that write does not make"):
        save(data, f"new/{name}", {})
    assert not os.listdir()
    save(data, name, {"format": "csv"})
    assert plain(load(name, {})) == plain(data)


def test_a_format_that_is_not_compressed_is_not_named_as_if_it_were():
    with pytest.raises(ScriptError, match="not written compressed"):
        save(TWOS, "m.parquet.gz", {})


@pytest.mark.parametrize("name", ["m", "m.txt", "m.dat", "m.v2", "rate0.01"])
def test_an_extension_that_promises_nothing_gives_text(name):
    save(TWOS, name, {})
    assert Path(name).read_text() == "1 1 2.0\n2 1 2.0\n"


def test_a_script_may_compose_text_formats_but_no_binary_ones():
    save('{"a": 1}', "spec.json", {})
    assert Path("spec.json").read_text() == '{"a": 1}'
    with pytest.raises(ScriptError, match="does not make"):
        save("text", "a.xlsx", {})
