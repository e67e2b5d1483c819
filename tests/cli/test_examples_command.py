from pathlib import Path

from dslc.base.resources import EXAMPLES


def test_every_example_is_listed_with_a_summary(dslc):
    rows = [line.split(maxsplit=1) for line in dslc.command("examples").out.splitlines()]
    assert [name for name, _ in rows] == sorted(file.name for file in EXAMPLES.glob("*.d[am]*"))


def test_a_copy_brings_its_own_data_and_the_credits(dslc):
    assert dslc.command("examples", "mnist_resnet", "new/place").status == 0
    copied = {file.relative_to("new/place") for file in Path().rglob("*") if file.is_file()}
    wanted = ["mnist_resnet.dml", "data/mnist_train.csv.gz", "data/mnist_test.csv.gz", "data/CREDITS.md"]
    assert copied == set(map(Path, wanted))
    assert all(("new/place" / file).read_bytes() == (EXAMPLES / file).read_bytes() for file in copied)
    assert dslc.command("examples", "mnist_lenet.dml", "new/place").status == 0


def test_nothing_is_overwritten(dslc):
    Path("mnist_resnet.dml").write_text("mine")
    outcome = dslc.command("examples", "mnist_resnet")
    assert outcome.status == 1 and "nothing was copied" in outcome.err
    assert [file.read_text() for file in Path().iterdir()] == ["mine"]


def test_a_folder_that_cannot_be_made(dslc):
    Path("file").touch()
    outcome = dslc.command("examples", "daphne_lenet.daph", "file/inside")
    assert outcome.status == 1 and "file is a file" in outcome.err


def test_an_unknown_name(dslc):
    outcome = dslc.command("examples", "mnist_resnt")
    assert outcome.status == 2 and "did you mean mnist_resnet?" in outcome.err
