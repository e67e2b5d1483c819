"""logMetrics."""

import json
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

from dslc.base.errors import ScriptError
from dslc.io.logs.store import log_row
from dslc.io.store import load

pytestmark = pytest.mark.usefixtures("dslc")

TO_TENSORBOARD = """values = list(); values[["top 1%/train"]] = 0.25
    for (i in $first:($first + 1)) logMetrics("runs/a", values, step=i, loss=1 / i, say="é", format="tensorboard")"""


def log(name, append=True, **row):
    """As a new run does. Gives its warnings."""
    warnings = []
    log_row(row, name, None, append, {}, warnings.append)
    return warnings


def test_rows_of_every_kind_of_value(dslc):
    script = """X = rand(rows=300, cols=300, min=2, max=2) + seq(1, 300) * 0
        for (i in 1:2) logMetrics($1, list(step=i), loss=mean(X) / i, cell=X[1, 1], ok=i > 1, gap=NaN, session="a,b")"""
    for name in ("run/m.csv", "run/m.jsonl"):
        dslc.prints(script, "-args", name)
    lines = ["step,loss,cell,ok,gap,session", '1,2.0,2.0,false,NaN,"a,b"', '2,1.0,2.0,true,NaN,"a,b"']
    assert Path("run/m.csv").read_text().splitlines() == lines
    last = '{"step": 2, "loss": 1.0, "cell": 2.0, "ok": true, "gap": null, "session": "a,b"}'
    assert Path("run/m.jsonl").read_text().splitlines()[1] == last
    assert sorted(os.listdir("run")) == ["m.csv", "m.csv.mtd", "m.jsonl"]


def test_text_comes_back_as_it_was_and_is_no_formula():
    texts = ["plain", "=1+1", 'two\nlines, "quoted" ', "'=kept", "-5"]
    for step, text in enumerate(texts):
        assert log("m.tsv", step=step, text=text) == []
    assert "1\t'=1+1\n" in Path("m.tsv").read_text()
    assert load("m.tsv", {}).columns[1].tolist() == texts


def test_a_file_of_write_grows_and_can_be_replaced(dslc):
    script = """write(as.frame(matrix(1, 1, 2), list("a", "b")), "m.csv", header=TRUE, sep=";")
        logMetrics("m.csv", b=3, a=2); print(as.matrix(read("m.csv")))
        logMetrics("m.csv", c=4, append=FALSE); logMetrics("m.csv", c=5); print(read("m.csv"))"""
    assert " ".join(dslc.prints(script)).split() == ["1.000", "1.000", "2.000", "3.000", "4.000", "5.000"]


@pytest.mark.parametrize(
    ("name", "before", "kept", "warning"),
    [
        ("m.csv", b"", b"a,b\n", None),
        ("m.csv", b"a,", b"a,b\n", None),
        ("m.csv", b"a,b\n1,2\n1,2\n1,2\n3", b"a,b\n1,2\n1,2\n1,2\n", 'dropped: "3"'),
        ("m.csv", b"a,b\n1,2\n3,", b"a,b\n1,2\n", "dropped"),
        ("m.csv", b'a,b\n1,"x\ny"\n3,"op', b'a,b\n1,"x\ny"\n', "dropped"),
        ("m.csv", b"a,b\n3,\xc3", b"a,b\n", "dropped"),
        ("m.csv", b"a,b\n1,2\n3,4\0\0", b"a,b\n1,2\n", "dropped"),
        ("m.csv", b"a,b\n1,2", b"a,b\n1,2\n", "check that it is whole"),
        ("m.csv", b'"a", b ', b'"a", b \n', None),
        ("m.jsonl", b'{"a": 1}\n{"a": 2, "b', b'{"a": 1}\n', "dropped"),
        ("m.jsonl", b'{"c": 1}', b'{"c": 1}\n', None),
    ],
)
def test_a_last_line_without_an_end(name, before, kept, warning):
    Path(name).write_bytes(before)
    assert [warning in each for each in log(name, a=7, b=8)] == ([True] if warning else [])
    assert Path(name).read_bytes() == kept + (b"7,8\n" if name == "m.csv" else b'{"a": 7, "b": 8}\n')


def test_a_file_that_a_spreadsheet_saved():
    Path("m.csv").write_bytes(before := b"\xef\xbb\xbfb,a\r\n1,2\r\n1,2\r\n1,2\r\n")
    log("m.csv", a=7, b=8)
    assert Path("m.csv").read_bytes() == before + b"8,7\r\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m.csv": "a,c\n1"}, 'its columns are "a, c", but the row has "a, b"'),
        ({"m.csv": "my notes"}, "its columns are"),
        ({"m.csv": "a,b,a\n"}, "names a column twice"),
        ({"m.csv": 'a,b\n1,"x\n2,3\n4,5'}, "line 2: a quote is never closed"),
        ({"m.csv": "a,b\n", "m.csv.mtd": "mine"}, "is not its metadata"),
        ({"m.csv": "a,b\n", "m.csv.mtd": '{"format": "text"}'}, "its format is text"),
        ({"m.csv": "a,b\n", "m.csv.meta": '{"numRows": 0}'}, "fixes its number of rows"),
        ({"m.jsonl": '{\n"a": 1\n}\n'}, "not JSON Lines"),
        ({"m.jsonl": "my notes"}, "not JSON Lines"),
        ({"m.txt": ""}, "tells no format"),
        ({"m.csv.gz": ""}, "not written compressed"),
    ],
)
def test_a_file_that_is_something_else_stays_as_it_is(files, message):
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(ScriptError, match=message):
        log(next(iter(files)), a=7, b=8)
    assert {name: Path(name).read_text() for name in os.listdir()} == files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"m.csv"', "has no values"),
        ('"m.csv", list(1)', "needs a name"),
        ('"m.csv", list(a=1), a=2', "a is given twice"),
        ('"m.csv", a=seq(1, 2)', "a must be a scalar"),
        ('"m.csv", a=1, format="xml"', "format must be"),
        ('".", a=1, format="csv"', "it is a folder"),
        ('"s3://bucket/run", step=1, format="tensorboard"', "only local files"),
        ('"run", loss=1, format="tensorboard"', "add step= or epoch="),
        ('"run", epoch=0.5, format="tensorboard"', "epoch must be a whole number"),
        ('"main.dml", step=1, format="tensorboard"', "main.dml is a file"),
    ],
)
def test_calls_that_are_refused(dslc, arguments, message):
    assert message in dslc.refuses(f"logMetrics({arguments})")
    assert os.listdir() == ["main.dml"]


def test_runs_that_start_one_log_at_once_lose_no_row():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: log("m.csv", step=step), range(40)))
    assert sorted(load("m.csv", {}).ravel()) == list(range(40))


def test_a_row_is_added_only_after_a_write_has_moved_into_place():
    log("m.csv", step=1)
    (ready := Path(".m.csv.writing", "ready")).mkdir(parents=True)
    for name in ("m.csv", "m.csv.mtd"):
        Path(name).rename(ready / name)
    log("m.csv", step=2)
    assert Path("m.csv").read_text().split() == ["step", "1", "2"]
    assert not ready.parent.exists()


def test_a_link_is_followed_and_a_stream_gets_one_header(dslc):
    Path("m.csv").symlink_to("store/real.csv")
    script = 'for (i in 1:2) { logMetrics("m.csv", i=i); logMetrics("/dev/stdout", i=i, format="csv") }'
    assert dslc.prints(script) == Path("store/real.csv").read_text().split() == ["i", "1", "2"]


def test_a_full_disk_leaves_no_part_of_a_row_and_a_kill_loses_none():
    code = """if True:
        import os, resource, signal, dslc
        dslc.run('for (i in 1:3) logMetrics("m.jsonl", i=i)')
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
        try:
            dslc.run('for (i in 4:5) logMetrics("m.jsonl", i=i)')
        except dslc.Error as error:
            print(error, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)"""
    outcome = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert "cannot log to m.jsonl: File too large" in outcome.stdout
    assert [json.loads(line)["i"] for line in Path("m.jsonl").read_text().splitlines()] == [1, 2, 3, 4]


def test_check_expects_a_log_that_the_script_makes(dslc):
    outcome = dslc.script('logMetrics("m.csv", a=1); print(sum(read("m.csv")))', command="check")
    assert "0 errors, 0 warnings" in outcome.err
    assert os.listdir() == ["main.dml"]


def events(folder):
    for file in sorted(Path(folder).glob("*.dslc")):
        content = file.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            yield Event.FromString(content[12 : 12 + length])
            content = content[16 + length :]


def test_events_hold_the_values_and_only_ours_are_replaced(dslc):
    for first in (1, 3):
        dslc.prints(TO_TENSORBOARD, f"first={first}")
    found = [(event.step, event.summary.value[1].simple_value) for event in events("runs/a") if event.step]
    assert found == [(step, pytest.approx(1 / step)) for step in (1, 2, 3, 4)]
    (other := Path("runs/a/events.out.tfevents.1.host")).touch()
    dslc.prints('logMetrics("runs/a", epoch=9, loss=1e300, format="tensorboard", append=FALSE)')
    assert [event.step for event in events("runs/a")] == [0, 9]
    assert other.exists()


def test_tensorboard_finds_the_values_also_after_a_torn_record(dslc):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    dslc.prints(TO_TENSORBOARD, "first=1")
    (file,) = Path("runs/a").iterdir()
    os.truncate(file, file.stat().st_size - 5)
    dslc.prints(TO_TENSORBOARD, "first=4")
    reader = reading.EventAccumulator("runs/a").Reload()
    assert [(each.step, each.value) for each in reader.Scalars("loss")] == [(1, 1), (4, 0.25), (5, pytest.approx(0.2))]
    assert reader.Scalars("top 1%/train")[0].value == 0.25
    assert reader.Tensors("say/text_summary")[0].tensor_proto.string_val == ["é".encode()]


def test_the_extra_is_named(dslc, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX.proto.summary_pb2", None)
    assert "dslc[tensorboard]" in dslc.refuses(TO_TENSORBOARD, "first=1")
