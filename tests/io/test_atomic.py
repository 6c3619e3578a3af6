import os
import stat
import struct
import sys

import pytest

from meshkernels.io.atomic import write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def write_output(path):
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"new")
    return path


def get_permissions(path):
    status = path.stat()
    attributes = os.listxattr(path) if sys.platform == "linux" else []
    acl = [os.getxattr(path, name) for name in attributes if "acl" in name]
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, acl


def assert_output_matches_new_file(directory):
    (directory / "reference").touch()
    output = write_output(directory / "output.ply")
    assert get_permissions(output) == get_permissions(directory / "reference")


def set_acl(path, kind):
    """Grant read access to user 12345, in the binary format of Linux's ACL attributes."""
    # Each entry is (tag, permissions, id): the owner, that user, the group, the mask and others.
    entries = [(1, 7, -1), (2, 4, 12345), (4, 5, -1), (16, 7, -1), (32, 0, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", value)
    except AttributeError, OSError:
        pytest.skip("needs Linux ACLs")


@posix_only
@pytest.mark.parametrize("umask", [0o002, 0o022, 0o077])
def test_a_new_output_follows_the_umask(tmp_path, umask):
    original_umask = os.umask(umask)
    try:
        assert_output_matches_new_file(tmp_path)
    finally:
        os.umask(original_umask)


@posix_only
def test_a_new_output_inherits_the_group_of_a_setgid_directory(tmp_path):
    os.chown(tmp_path, -1, 12345 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()]))
    tmp_path.chmod(0o2770)
    assert_output_matches_new_file(tmp_path)


def test_a_new_output_inherits_the_default_acl(tmp_path):
    set_acl(tmp_path, "default")
    assert_output_matches_new_file(tmp_path)


@posix_only
@pytest.mark.parametrize("acl_location", [None, "file", "directory"])
def test_a_replaced_file_keeps_its_permissions(tmp_path, acl_location):
    path = tmp_path / "output.ply"
    path.touch(0o640)
    if os.geteuid() == 0:
        os.chown(path, 12345, 12345)
    if acl_location == "file":
        set_acl(path, "access")
    elif acl_location == "directory":
        set_acl(tmp_path, "default")
    expected = get_permissions(path)
    assert get_permissions(write_output(path)) == expected


def test_windows_gets_no_owner_only_directory(tmp_path, monkeypatch):
    modes = []
    mkdir = os.mkdir

    def record_mkdir(path, mode=0o777):
        modes.append(mode)
        mkdir(path, mode)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "mkdir", record_mkdir)
        write_output(write_output(tmp_path / "output.ply"))
    assert modes == [0o777, 0o777]


def test_the_temporary_path_has_every_suffix_in_lower_case(tmp_path):
    with write_atomically(tmp_path / "Left.Func.GII") as temporary_path:
        assert temporary_path.name.endswith(".func.gii")
        temporary_path.touch()
    assert [path.name for path in tmp_path.iterdir()] == ["Left.Func.GII"]
