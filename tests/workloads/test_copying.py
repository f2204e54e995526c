import io
import tarfile

import pytest

from armada_py.api.copying import CopyError, unpack


@pytest.mark.parametrize(
    ("name", "kind"), [("../out", tarfile.REGTYPE), ("{}/out", tarfile.REGTYPE), ("out", tarfile.SYMTYPE)]
)
def test_an_archive_from_a_job_writes_nothing_outside_its_destination(tmp_path, name, kind):
    member, archive = tarfile.TarInfo(name.format(tmp_path)), io.BytesIO()
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member)
    (tmp_path / "inside").mkdir()
    with pytest.raises(CopyError, match="no plain file or folder"):
        unpack(io.BytesIO(archive.getvalue()), str(tmp_path / "inside"), ".")
    assert [path.name for path in tmp_path.rglob("*")] == ["inside"]
