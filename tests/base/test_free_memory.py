"""How much memory counts as free, and how requests are counted against it."""

import numpy as np
import pytest

from dslc.backends.cpu.memory import BufferPool
from dslc.base import cgroups, memory
from dslc.base.errors import ScriptError

MB = 10**6


def lay_out(folder, membership, mounts, files):
    """A stand-in for /proc/self, and for the groups under `folder`/fs."""
    files |= {"proc/cgroup": membership, "proc/mountinfo": mounts.format(fs=folder / "fs")}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return list(cgroups.rooms(folder / "proc"))


def version_2(group, limit, usage, cached=0):
    figures = {"max": limit, "current": usage, "stat": f"anon 5\ninactive_file {cached}\nactive_file {cached}"}
    return {f"fs/{group}/memory.{name}": text for name, text in figures.items()}


def test_every_group_up_to_the_root_counts_with_the_usage_of_all_its_members(tmp_path):
    files = version_2("a/b/c", "max", 10) | version_2("a/b", 1000, 100, cached=20) | version_2("a", 2000, 1900)
    mounts = "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 25 0:26 / {fs} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
    assert lay_out(tmp_path, "0::/a/b/c", mounts, files) == [940, 100]


@pytest.mark.parametrize("group", ["/", "/../elsewhere"])
def test_a_container_sees_its_own_group_as_the_root(tmp_path, group):
    mounts = "30 25 0:26 / {fs} ro - cgroup2 cgroup rw"
    assert lay_out(tmp_path, f"0::{group}", mounts, version_2("", 500, 200)) == [300]


def test_version_1_with_only_the_containers_group_mounted(tmp_path):
    figures = "inactive_file 1\ntotal_inactive_file 30\nhierarchical_memory_limit 700"
    files = {"limit_in_bytes": 2**63 - 4096, "usage_in_bytes": 200, "stat": figures}
    mounts = "31 25 0:27 /docker/x {fs}/cpu ro - cgroup cgroup rw,cpu\n"
    mounts += "32 25 0:28 /docker/x {fs}/memory ro - cgroup cgroup rw,memory"
    files = {f"fs/memory/memory.{name}": text for name, text in files.items()}
    assert lay_out(tmp_path, "5:cpu:/other\n4:memory:/docker/x\n0::/", mounts, files) == [530]


def test_a_system_without_groups(tmp_path):
    assert list(cgroups.rooms(tmp_path)) == []


def test_many_medium_requests_are_refused_once_they_add_up(monkeypatch):
    granted = []
    monkeypatch.setattr(memory, "free_bytes", lambda: 100 * MB - sum(granted))
    monkeypatch.setattr(memory, "_unchecked", 0)
    with pytest.raises(ScriptError, match="not enough memory for a block: it needs 3 MB and 1 MB is free"):
        for _ in range(40):
            memory.require_memory(3 * MB, "a block")
            granted.append(3 * MB)
    assert len(granted) == 33


def test_idle_buffers_are_given_up_before_anything_is_refused(monkeypatch):
    pool = BufferPool(np.dtype(float))
    kept, _ = pool.empty((2**20,)), pool.empty((2**22,)).size
    monkeypatch.setattr(memory, "free_bytes", lambda: 50 * MB - pool._held)
    monkeypatch.setattr(memory, "_unchecked", 0)
    memory.require_memory(40 * MB, "a block")
    assert pool._held == kept.nbytes


@pytest.mark.parametrize(("size", "text"), [(0, "0 B"), (999, "999 B"), (999_999, "1 MB"), (8 * 10**12, "8 TB")])
def test_sizes_are_written_in_three_digits(size, text):
    assert memory.byte_count(size) == text
