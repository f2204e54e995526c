import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armada_py.errors import InvalidInputError, StorageError
from armada_py.executor.output import CLOCK, OutputWriter, file_name, output_path, read_output, time_in


def store(folder, frames, limit_bytes=0):
    writer = OutputWriter(folder, "run", limit_bytes)
    for stream, data in frames:
        writer.write(stream, data)
    writer.finish()


def by_byte(frames):
    return [(stream, byte) for stream, data in frames for byte in data]


def test_the_stored_format(tmp_path):
    store(tmp_path, [(1, b"out"), (2, b"e")])
    assert (tmp_path / "output/run").read_bytes() == b"armada-output 1\n\1\0\0\0\3out\2\0\0\0\1e"


def test_the_time_is_noted_at_most_once_a_millisecond_and_never_goes_back(tmp_path):
    writer = OutputWriter(tmp_path, "run", 0, iter([5_000_000, 5_900_000, 1_000_000, 6_000_000]).__next__)
    for data in (b"a", b"b", b"c", b"d"):
        writer.write(1, data)
    frames = [time_in(data) if stream == CLOCK else data for stream, data in read_output(tmp_path, "run", 0)[0]]
    assert frames == [5_000_000, b"a", b"b", b"c", 6_000_000, b"d"]


def test_no_output_makes_no_file(tmp_path):
    store(tmp_path, [])
    assert (read_output(tmp_path, "run", 0), list(tmp_path.iterdir())) == (([], 0), [])


def test_a_reader_follows_a_writer(tmp_path):
    writer = OutputWriter(tmp_path, "run", 0)
    writer.write(1, b"one")
    frames, offset = read_output(tmp_path, "run", 0)
    assert (frames, read_output(tmp_path, "run", offset)) == ([(1, b"one")], ([], offset))
    writer.write(2, b"two")
    assert read_output(tmp_path, "run", offset)[0] == [(2, b"two")]


@pytest.mark.parametrize("max_bytes", [1, 70_000, 200_000])
def test_pages_are_bounded_and_add_up(tmp_path, max_bytes):
    data = os.urandom(500_000)
    store(tmp_path, [(1, data)])
    pages, offset = [], 0
    while (page := read_output(tmp_path, "run", offset, max_bytes))[0]:
        pages.append(b"".join(piece for _, piece in page[0]))
        offset = page[1]
    assert b"".join(pages) == data
    assert max(map(len, pages)) <= max(max_bytes, 1 << 16)


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(min_size=1, max_size=30))), st.integers(1, 100))
def test_the_cap_keeps_the_head_and_the_tail(tmp_path_factory, frames, limit_bytes):
    folder = tmp_path_factory.mktemp("output")
    store(folder, frames, limit_bytes)
    expected = by_byte(frames)
    if (dropped := len(expected) - limit_bytes) > 0:
        head = limit_bytes - limit_bytes // 4
        notice = f"\n[armada: {dropped} bytes of output were dropped here]\n".encode()
        expected[head : head + dropped] = by_byte([(2, notice)])
    assert by_byte(read_output(folder, "run", 0)[0]) == expected


def test_a_file_torn_anywhere_gives_its_whole_frames(tmp_path):
    frames = [(1, b"one"), (2, b"two")]
    store(tmp_path, frames)
    path = output_path(tmp_path, "run")
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        first, offset = read_output(tmp_path, "run", 0)
        assert first == frames[: length >= 24]
        path.write_bytes(whole + bytes(20))
        assert first + read_output(tmp_path, "run", offset)[0] == frames


def test_a_write_that_fails_half_way_leaves_one_counted_gap(tmp_path, monkeypatch):
    def fill_the_disk(fd, data, offset, pwrite=os.pwrite):
        pwrite(fd, data[:7], offset)
        raise OSError(28, "No space left on device")

    writer = OutputWriter(tmp_path, "run", 400)
    writer.write(1, b"head")
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", fill_the_disk)
        assert not writer.write(1, b"x" * 150)
    assert output_path(tmp_path, "run").read_bytes().endswith(b"head")
    writer.write(1, b"y" * 100)
    writer.finish()
    notice = b"\n[armada: 150 bytes of output were dropped here]\n"
    assert read_output(tmp_path, "run", 0)[0] == [(1, b"head"), (2, notice), (1, b"y" * 100)]


def test_what_cannot_be_read_is_named(tmp_path):
    store(tmp_path, [(1, b"some output")])
    with pytest.raises(StorageError, match="no frame starts at offset 22"):
        read_output(tmp_path, "run", 22)
    with pytest.raises(InvalidInputError):
        read_output(tmp_path, "run", -1)
    output_path(tmp_path, "run").write_bytes(b"armada-output 2\n")
    with pytest.raises(StorageError, match="newer"):
        read_output(tmp_path, "run", 0)


def test_any_run_id_has_a_harmless_name_of_its_own():
    run_ids = ["", ".", "..", "../x", "/etc/passwd", "a\0b", "a b", "a\n", "x" * 999, "é", file_name("..")]
    names = {file_name(run_id) for run_id in run_ids}
    assert len(names) == len(run_ids)
    assert all(len(name) == 65 and name[1:].isalnum() for name in names)
