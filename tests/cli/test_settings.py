import re
import tomllib
from pathlib import Path

import pytest

from dslc.base.config import Config
from dslc.cli.run import run
from tests.pages import PAGES


@pytest.fixture
def config_of(dslc, monkeypatch):
    """The settings that a command line gives its session."""
    seen = []

    def record(config):
        seen.append(config)
        raise KeyboardInterrupt

    def given(*arguments):
        outcome = dslc.script("", *arguments)
        assert seen, outcome.err
        return seen.pop()

    monkeypatch.setattr("dslc.cli._probes.Session", record)
    return given


def test_flags_win_over_the_file_which_wins_over_the_defaults(config_of):
    Path("dslc.toml").write_text('force_gpu = true\ngpu_threshold = 10\nstats = true\ngpu_memory = "1.5GB"')
    from_file = Config(force_gpu=True, gpu_threshold=10, stats=True, gpu_memory=1_500_000_000)
    assert config_of() == from_file
    assert config_of("--gpu-threshold", 0, "--tf32") == from_file._replace(gpu_threshold=0, tf32=True)
    assert config_of("--no-gpu") == from_file._replace(force_gpu=False)


def test_a_named_file_replaces_the_default_and_its_folders_start_beside_it(config_of):
    Path("dslc.toml").write_text("seed = 1")
    Path("conf/lib").mkdir(parents=True)
    Path("conf/other.toml").write_text('\ufefflibraries = ["lib"]\r\n', encoding="utf-8")
    libraries = (Path("conf"), Path("conf/lib"))
    assert config_of("--config", "conf/other.toml", "--library", "conf") == Config(libraries=libraries)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('{"use_cuda": true, "use_vectorized_exec": false, "cuda_fuse_any": true}', Config(gpu=True)),
        ('{"use_cuda": true, "force_cuda": true}', Config(gpu=True, force_gpu=True)),
        ('{"use_cuda": false, "force_cuda": true}', Config()),
    ],
)
def test_daphne_settings(config_of, text, wanted):
    Path("UserConfig.json").write_text(text)
    assert config_of("--config", "UserConfig.json") == wanted


@pytest.mark.parametrize(("size", "count"), [("2GB", 2 * 10**9), ("512 MiB", 2**29), ("3g", 3 * 10**9), ("100", 100)])
def test_sizes(config_of, size, count):
    assert config_of("--gpu-memory", size).gpu_memory == count


@pytest.mark.parametrize("size", ["", "0", "0.5", "-1GB", "lots", "2 GBs", "1e400"])
def test_bad_sizes(dslc, size):
    outcome = dslc.script("", f"--gpu-memory={size}")
    assert outcome.status == 2 and "such as 2GB" in outcome.err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.toml", "gpu-threshold = 1", "unknown setting gpu-threshold; did you mean gpu_threshold?"),
        ("a.toml", 'gpu = "yes"', 'gpu must be true or false, but it is "yes"'),
        ("a.toml", "threads = true", "threads must be a whole number, but it is true"),
        ("a.toml", "threads = 0", "threads: 0 is not in the range"),
        ("a.toml", 'precision = "half"', "precision: 'half' is not one of"),
        ("a.toml", 'libraries = ["gone"]', "does not exist"),
        ("a.toml", "libraries = [1]", "libraries must be a list of folders"),
        ("a.toml", "\ngpu = ", "not valid TOML"),
        ("a.json", '{"use_cuda": 1}', "use_cuda must be true or false"),
        ("a.json", '{"usecuda": true}', "did you mean use_cuda?"),
        ("a.json", '{"gpu": true}', "belongs in a TOML file"),
        ("a.json", "[]", "expected an object"),
    ],
)
def test_bad_settings(dslc, name, text, message):
    Path(name).write_text(text)
    outcome = dslc.script("print(1)", "--config", name)
    assert (outcome.status, outcome.out) == (2, "")
    assert name in outcome.err and message in outcome.err


def test_eager_makes_the_gpu_moot(dslc):
    outcome = dslc.script("print(1)", "--eager", "--gpu")
    assert outcome == (0, "1\n", "dslc: --eager runs everything on the CPU, so the GPU is not used\n")


def test_stats_follow_the_run_on_standard_error(dslc):
    outcome = dslc.script("X = rand(rows=600, cols=600)\nprint(max(X %*% X) > 0)", "--stats")
    assert outcome.out == "TRUE\n" and "matmul" in outcome.err


def settings_in_the_manual():
    """Each flag of the table in cli.md that has a line of dslc.toml beside it."""
    return re.findall(r"^\| `(--[\w-]+).*? \| `(\w+ = .*?)` \|", PAGES["cli.md"].read_text(encoding="utf-8"), re.M)


@pytest.mark.parametrize(("flag", "setting"), settings_in_the_manual())
def test_a_setting_means_what_its_flag_does(config_of, flag, setting):
    Path("lib").mkdir()
    (value,) = tomllib.loads(setting).values()
    from_flag = config_of(flag, *([] if value is True else value if isinstance(value, list) else [value]))
    Path("dslc.toml").write_text(setting)
    assert config_of() == from_flag


def test_the_manual_names_every_flag_of_run():
    manual = "".join(PAGES[page].read_text(encoding="utf-8") for page in ("cli.md", "daphnedsl.md"))
    options = [[*each.opts, *each.secondary_opts] for each in run.params if each.param_type_name == "option"]
    assert [flags for flags in options if not any(re.search(f"`{flag}[ `]", manual) for flag in flags)] == []
