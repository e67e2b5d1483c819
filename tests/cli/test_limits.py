"""Scripts and files that ask for more than there is are refused at their line, before they take it."""

import io
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dslc.base import memory
from dslc.frames.java import patterns

FREE = 5 * 10**6
VECTOR = "X = matrix(seq(1, 4e5), 4e5, 1); print(as.scalar(X[7, 1]))\n"
SQUARE = "X = matrix(seq(1, 360000) %% 601, 600, 600); print(as.scalar(X[7, 1]))\n"


def mapping(expression):
    return f"F = as.frame('ab')\nprint(nrow(map(F, 'x -> {expression}')))"


TOO_LARGE = {
    "plus": 's = "ab"\nfor (i in 1:26) s = s + s',
    "append": 's = "ab"\nfor (i in 1:26) s = append(s, s)',
    "list as text": 's = "ab"; for (i in 1:18) s = s + s; L = list(s, s, s, s)\nt = toString(list(L, L, L, L))',
    "matrix as text": "X = matrix(1, 100, 100)\ns = toString(X, decimal=1000)",
    "stacked frames": "F = as.frame(matrix(1, 10, 10))\nfor (i in 1:17) F = rbind(F, F)",
    "frames side by side": "F = as.frame(matrix(1, 1, 10))\nfor (i in 1:16) F = cbind(F, F)",
    "wide frame": "X = matrix(1, 1, 1e5)\nF = as.frame(X)",
    "filled frame": 'n = 1e7\nF = frame("a", n, 2)',
    "recode": 'F = frame("1", 3e5, 1, "FP64")\n[X, M] = transformencode(target=F, spec="{recode: [C1]}")',
    "seq": "n = 1e7\nprint(sum(cumsum(seq(1, n))))",
    "sample": "n = 1e6\nprint(sum(sample(n, n)))",
    "outer": 'v = seq(1, 3000)\nprint(sum(cumsum(outer(v, t(v), "+"))))',
    **{
        call: VECTOR + f"print(sum({call}))"
        for call in ("table(X + 1, X + 1)", "diag(X)", "median(X)", "unique(X)", "order(target=X, index.return=TRUE)")
    },
    "aggregate": VECTOR + 'print(sum(aggregate(target=X, groups=X, fn="sum", ngroups=2)))',
    **{call: SQUARE + f"print(sum({call}))" for call in ("inv(X)", "cholesky(X)", "det(X)")},
    **{call: SQUARE + call for call in ("[Q, R] = qr(X)", "[P, L, U] = lu(X)", "[v, V] = eigen(X)")},
    "replace": mapping('x.repeat(3000).replace("a", x.repeat(3000))'),
    "replaceAll": mapping('x.repeat(3000).replaceAll("a", x.repeat(3000))'),
    "join": mapping("String.join(x.repeat(3000), x.repeat(3000).toCharArray())"),
    "toCharArray": mapping("x.repeat(200000).toCharArray().length"),
    "copyOf": mapping("Arrays.copyOf(x.toCharArray(), 500000).length"),
}


@pytest.fixture
def little_memory(monkeypatch):
    """A machine on which FREE bytes are free, less what is allocated from now on."""

    def start():
        monkeypatch.setattr(memory, "free_bytes", lambda: max(FREE - tracemalloc.get_traced_memory()[0], 0))
        monkeypatch.setattr(memory, "_unchecked", 0)
        monkeypatch.setattr(memory, "_free_after_release", memory.free_bytes)  # collecting garbage is slow
        tracemalloc.start()

    yield start
    tracemalloc.stop()


@pytest.fixture
def unwatched(monkeypatch):
    monkeypatch.setattr(memory._Watch, "run", lambda watch: None)


@pytest.mark.parametrize("name", TOO_LARGE)
def test_it_is_refused_before_it_is_allocated(dslc, little_memory, unwatched, monkeypatch, name):
    with monkeypatch.context() as patches:  # imports what the script needs, so that that is not counted
        patches.setattr(memory, "_unchecked", 0)
        patches.setattr(memory, "free_bytes", lambda: 4 * 10**6)
        patches.setattr(memory, "_free_after_release", memory.free_bytes)
        dslc.script(TOO_LARGE[name], "--eager")
    little_memory()
    error = dslc.refuses(TOO_LARGE[name])
    assert error.startswith("main.dml:2:") and "not enough memory for" in error and "it needs" in error
    assert tracemalloc.get_traced_memory()[1] < 1.3 * FREE


def test_growth_in_small_steps_is_stopped(dslc, little_memory, monkeypatch):
    monkeypatch.setattr(memory, "_resident_bytes", lambda: tracemalloc.get_traced_memory()[0])
    script = "X = rand(rows=30, cols=30); L = list()\nfor (i in 1:{}) L = append(L, X + i)"
    dslc.prints(script.format(2))
    little_memory()
    error = dslc.refuses(script.format(10**5))
    assert error.startswith("main.dml:2:") and "out of memory: the run holds" in error


def test_a_run_that_does_not_grow_goes_on_when_others_take_the_memory(monkeypatch, thresholds):
    watch, looks = memory._Watch(memory.threading.get_ident()), []
    monkeypatch.setattr(memory, "_resident_bytes", lambda: 1000)
    monkeypatch.setattr(memory, "free_bytes", lambda: (looks.append(1), len(looks) == 4 and watch.stop(), 0)[-1])
    thresholds(first_memory_pause_seconds=0)
    watch.run()
    assert len(looks) == 4


def test_the_watch_has_ended_before_python_shuts_down():
    code = """if True:
        import atexit, threading, time
        from dslc.base import memory
        run = memory._Watch.run
        memory._Watch.run = lambda watch: (run(watch), time.sleep(0.2))
        atexit.register(lambda: print(threading.active_count()))
        with memory.watched():
            pass"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


def test_a_doubling_string_in_daphnedsl(dslc, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: FREE)
    monkeypatch.setattr(memory, "_unchecked", 0)
    Path("main.daph").write_text('s = "ab"; for (i in 1:25) s = s + s;')
    assert "not enough memory for a string of 8388608 characters" in dslc.command("run", "main.daph").err


def test_a_script_too_long_to_compile(dslc, monkeypatch, unwatched):
    monkeypatch.setattr(memory, "free_bytes", lambda: 100_000)
    monkeypatch.setattr(memory, "_unchecked", 0)
    assert "not enough memory for compiling main.dml" in dslc.refuses("x = 1\n" + "x = x + 1\n" * 100)


def test_the_address_space_limit_counts(dslc):
    resource, psutil = pytest.importorskip("resource"), pytest.importorskip("psutil")
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, limits[1]))
    try:
        assert 0.8 * 10**9 < memory.free_bytes() < 10**9
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize(
    ("descr", "shape", "complaint"),
    [
        ("<f8", (10**7, 10**7), "it needs 800 TB"),
        ("<f8", (0, 2**62), "claims the sizes"),
        ("<f8", (-2, -3), "claims the sizes"),
        ("<f8", (1000, 10), "not a whole NumPy array"),
    ],
)
def test_the_sizes_that_a_header_claims(dslc, descr, shape, complaint):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    )
    Path("claim.npy").write_bytes(header.getvalue() + bytes(64))
    assert complaint in dslc.refuses('X = read("claim.npy"); print(sum(X))')


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("print(sum(matrix(1, 0, 4e18)))", "the limit is 2^53 rows or columns"),
        ("print(sum(rand(rows=4e18, cols=0)))", "the limit is 2^53 rows or columns"),
        ("print(sum(table(seq(1, 2), seq(1, 2), 0, 4e18)))", "the limit is 2^53 rows or columns"),
        ("print(sum(seq(1, 1e300)))", "seq(1.0, 1.0E300, 1.0) has too many values"),
        ("print(sum(seq(1e300, 1e301, 1e-300)))", "has too many values"),
    ],
)
def test_sizes_that_no_machine_has(dslc, script, complaint):
    assert complaint in dslc.refuses(script)


@pytest.mark.parametrize(
    ("name", "options"), [("data.mtd", ""), ("data", ', data_type="scalar"'), ("data", ', format="json"')]
)
def test_a_file_that_is_read_in_one_piece(dslc, little_memory, name, options):
    Path("data").write_text("1")
    Path(name).write_bytes(b" " * 4 * 10**6)
    script = f'print(read("data"{options}))'
    dslc.script(script)
    little_memory()
    assert f"not enough memory for all of {name} at once" in dslc.refuses(script)


def test_a_chain_of_sourced_files_has_a_limit(dslc, thresholds):
    thresholds(max_source_depth=3)
    for number in range(4):
        Path(f"{number}.dml").write_text(f'source("{number + 1}.dml") as next' if number < 3 else "")
    assert dslc.prints('source("2.dml") as next') == []
    assert "source each other too deeply: the limit is 3" in dslc.refuses('source("1.dml") as next')


def test_many_empty_rows_cost_nothing(dslc):
    assert dslc.prints("print(nrow(rand(rows=1e15, cols=0)))") == [str(10**15)]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_archive_of_any_compression(dslc, method):
    pytest.importorskip({zipfile.ZIP_BZIP2: "bz2", zipfile.ZIP_LZMA: "lzma"}[method])
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive, archive.open("X.npy", "w") as member:
        np.save(member, np.arange(50.0))
    Path("whole.npz").write_bytes(whole := content.getvalue())
    Path("damaged.npz").write_bytes(whole[:50] + bytes([255] * 8) + whole[58:])
    assert dslc.prints('print(sum(read("whole.npz")))') == ["1225.0"]
    assert "cannot read damaged.npz" in dslc.refuses('print(sum(read("damaged.npz")))')


def test_nested_counted_repeats_are_refused(dslc):
    assert "the limit is 100000 elements" in dslc.refuses(mapping('x.matches("((a{100}){100}){100}")'))
    assert dslc.prints(mapping('x.matches("([a-z]{1,1000}){1,1000}[(]{300}")')) == ["1"]


@pytest.mark.parametrize("method", ['matches("(a|aa)+c")', 'split("(a|aa)+$")[0]', 'replaceAll("(a|aa)+$", "")'])
def test_a_pattern_that_backtracks_for_ever_is_stopped(dslc, monkeypatch, method):
    monkeypatch.setattr(patterns, "_patience", lambda pattern, real=patterns._patience: real(pattern) and 0.02)
    assert "takes more than 10 seconds" in dslc.refuses(mapping(f'("a".repeat(80) + "!c").{method}'))


def test_a_date_without_a_year_is_in_1970(dslc):
    script = mapping('UtilFunctions.toMillis("02 Jan", "dd MMM")').replace("nrow", "as.scalar")
    assert dslc.prints(script) == ["86400000"]


def test_a_loop_over_too_many_cells_is_refused_though_it_stores_nothing(dslc):
    error = dslc.refuses("X = matrix(1, 1e9, 1e9)\nprint(sum(X * 2))")
    assert error.startswith("main.dml:2:")
    assert "it has 1e+18 dense cells, and the limit is 1e13" in error
