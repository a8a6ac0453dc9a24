"""A set of files changes together, whichever rename is the last to happen."""

from pathlib import Path

import pytest

from sslgraph.io.atomic import replacing

NAMES = ["predictions", "model", "summary"]


def write(folder, text):
    with replacing() as draft:
        for name in NAMES:
            draft(folder / name).write_text(text)


def contents(folder, pattern):
    return {path.name: path.read_text() for path in folder.glob(pattern)}


def test_a_kill_at_any_rename_leaves_no_mix_and_no_early_summary(tmp_path, monkeypatch):
    write(tmp_path, "old")
    rename, seen = Path.replace, []
    monkeypatch.setattr(Path, "replace", lambda *paths: (rename(*paths), seen.append(contents(tmp_path, "[!.]*"))))
    write(tmp_path, "new")
    assert seen[-1] == contents(tmp_path, "*") == dict.fromkeys(NAMES, "new")
    for visible in seen[:-1]:
        assert len(set(visible.values())) <= 1
        assert "summary" not in visible


@pytest.mark.parametrize("step", range(2 * len(NAMES)))
def test_ctrl_c_at_any_rename_brings_the_old_files_back(tmp_path, monkeypatch, step):
    def interrupted(source, target):
        rename(source, target)
        if next(steps) == step:
            raise KeyboardInterrupt

    write(tmp_path, "old")
    rename, steps = Path.replace, iter(range(100))
    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "new")
    assert contents(tmp_path, "*") == dict.fromkeys(NAMES, "old")
