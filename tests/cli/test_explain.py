import re
from pathlib import Path

import pytest

BIG = "X = rand(rows=600, cols=600, seed=1)\n"


def explained(dslc, text, *options):
    outcome = dslc.script(text, *options, command="explain")
    assert (outcome.status, outcome.err) == (0, "")
    return outcome.out


def devices(plans, name):
    """Where the hops that mention `name` run."""
    lops = re.findall(r"^  ([cg]pu)  .*\n((?: {9}.*\n)*)", plans, re.M)
    return {device for device, hops in lops if name in hops}


def test_large_work_goes_to_the_gpu_and_small_work_stays(dslc):
    plans = explained(dslc, BIG + "A = rand(rows=3, cols=3)\nprint(sum(A %*% A) + sum(X %*% X))", "--gpu")
    assert "at once: cpu  matmul gives 3x3  (9 cells are under the threshold of 32,768)  main.dml:3" in plans
    assert devices(plans, "matmul") == {"gpu"}


@pytest.mark.parametrize(
    ("pin", "options", "device", "reason"),
    [
        ("", "", "cpu", "no GPU in use"),
        ("", "--force-gpu", "gpu", "--force-gpu"),
        ("", "--gpu --gpu-threshold 1000000", "cpu", "under the threshold"),
        ("", "--gpu --gpu-memory 4MB", "cpu", "larger than --gpu-memory"),
        ("#@ cpu", "--gpu", "cpu", "pinned by #@ cpu"),
        ("#@ gpu", "--gpu --gpu-threshold 1000000", "gpu", "pinned by #@ gpu"),
    ],
)
def test_each_placement_has_its_reason(dslc, pin, options, device, reason):
    plans = explained(dslc, f"{BIG}{pin}\nY = X %*% X\nprint(max(Y))", *options.split())
    assert re.search(rf"{device}  matmul .*{reason}", plans)


def test_the_plans_are_those_of_a_run(dslc):
    script = BIG + "for (i in 1:50) { unused = X %*% X; X = X / sum(X ^ 2) + i }\nprint(max(X))"

    def operations(plans):
        return set(re.findall(r"= (\w+)\(.*\) +(\d+x\d+)", plans))

    plans = explained(dslc, script)
    assert operations(plans) == operations(dslc.script(script, "--explain").err)
    assert plans.count("plan:") <= 3 and "matmul" not in plans


def test_nothing_is_printed_or_written(dslc):
    plans = explained(dslc, 'X = rand(rows=1e6, cols=1e6)\nprint("hello")\nwrite(X %*% X, "out")')
    assert "1000000x1000000" in plans and "hello" not in plans
    assert [file.name for file in Path().iterdir()] == ["main.dml"]


def test_sizes_come_from_files_and_arguments(dslc):
    Path("x.csv").write_text("1,2\n3,4\n5,6\n")
    assert "matmul gives 3x7" in explained(dslc, 'Y = read("x.csv") %*% matrix(1, 2, $k)', "k=7")


def test_a_size_that_needs_data_is_a_question_mark(dslc):
    plans = explained(dslc, BIG + 'Y = removeEmpty(target=X, margin="rows")\nZ = Y %*% X[, 1:5]')
    assert "removeEmpty gives ?x600  main.dml:2" in plans and "%*% gives ?x5  main.dml:3" in plans


def test_a_missing_file_is_named_and_what_is_known_is_kept(dslc):
    plans = explained(dslc, 'X = read("gone.csv", data_type="matrix", cols=3)\nY = cbind(X, X[, 1])\nZ = rbind(Y, Y)')
    assert "size unknown: cannot read gone.csv: there is no such file  main.dml:1" in plans
    assert "cbind gives ?x4" in plans and "rbind gives ?x4" in plans


def test_both_arms_of_an_unknown_branch_are_planned(dslc):
    plans = explained(dslc, BIG + "if (sum(X) > 0) print(max(exp(X))) else print(max(log(X)))")
    assert "= exp(" in plans and "= log(" in plans


def test_a_loop_over_layers_is_unrolled(dslc):
    script = """widths = list(300, 300, 300, 300, 300, 300, 200); X = rand(rows=500, cols=300)
    for (i in 1:length(widths)) X = abs(X) %*% rand(rows=ncol(X), cols=as.scalar(widths[i]))
    print(max(X))"""
    assert re.search(r"matmul.* 500x200", explained(dslc, script))


def test_faults(dslc):
    assert dslc.script("print(x)", command="explain").status == 1
    error = dslc.script(BIG + 'Y = X + matrix(1, 2, 2)\nstop("enough")', command="explain").err
    assert "main.dml:2:5: warning: the sizes do not match" in error and "a run would stop here: enough" in error


def test_resnet_convolves_and_normalises_on_the_gpu(dslc):
    script = """source("nn/networks/resnet18.dml") as net
    [model, emas] = net::init(10, 2)
    [scores, emas, cache, moments] = net::forward(rand(rows=512, cols=2352), 28, 28, model, "train", emas)
    print(sum(scores))"""
    plans = explained(dslc, script, "--gpu")
    assert "?" not in plans
    assert devices(plans, "= conv2d") == devices(plans, "batch_norm2d_old.dml") == {"gpu"}
