import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import FileExists, whole_file, write_whole


def names_in(folder):
    return sorted(file.name for file in folder.iterdir())


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    write_whole(file := tmp_path / "record", "old")

    with pytest.raises(UserError, match=r"cannot write .*record: No space"), whole_file(file) as draft:
        draft.write(b"ne")
        raise OSError(28, "No space left on device")

    assert (file.read_text(), names_in(tmp_path)) == ("old", ["record"])


def test_a_link_and_the_permissions_stay(tmp_path):
    write_whole(file := tmp_path / "record", "old", is_private=True)
    (link := tmp_path / "link").symlink_to(file)

    write_whole(link, "new")

    assert (link.is_symlink(), file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (True, "new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        write_whole(pipe, "text")

    assert (read.result(), pipe.is_fifo()) == ("text", True)


def test_of_two_who_make_one_file_the_first_to_end_wins(tmp_path):
    file = tmp_path / "record"

    with pytest.raises(FileExists), whole_file(file, replace=False) as slow:
        write_whole(file, "first", replace=False)
        assert (tmp_path / slow.name).exists()

    assert (file.read_text(), names_in(tmp_path)) == ("first", ["record"])


def test_the_draft_that_a_kill_left_goes_with_the_next_write(tmp_path):
    for name in (".record.0123abcd.draft", ".record.mine.draft"):
        (tmp_path / name).write_text("half")

    write_whole(tmp_path / "record", "new")

    assert names_in(tmp_path) == [".record.mine.draft", "record"]
