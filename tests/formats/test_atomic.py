import os
import stat

import pytest

from widemargin.formats.atomic import replacing

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def write(path, content=b"new"):
    with replacing(path) as stream:
        stream.write(content)


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    def write_half():
        with replacing(path) as stream:
            stream.write(b"ne")
            raise failure

    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(failure):
        write_half()
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_permissions_are_those_of_an_ordinary_write(tmp_path):
    path, ordinary = tmp_path / "out", tmp_path / "ordinary"
    write(path)
    ordinary.write_bytes(b"")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    write(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@posix_only
def test_a_link_is_followed_and_kept(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("real")
    write(link)
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_bad_destinations_are_named(tmp_path):
    with pytest.raises(IsADirectoryError, match="This is a folder"):
        write(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"folder does not exist.*nowhere"):
        write(tmp_path / "nowhere" / "out")
