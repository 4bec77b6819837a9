"""A small ext4 disk that can be filled, and that can lose its power."""

import fcntl
import os
import shutil
import struct
import subprocess
import sys
from contextlib import suppress

import pytest

_SHUT_DOWN, _WITHOUT_FLUSHING = 0x8004587D, 2  # EXT4_IOC_SHUTDOWN, as the kernel's own crash tests use it
_MKFS = shutil.which("mkfs.ext4", path="/usr/sbin:/sbin")


class Disk:
    def __init__(self, folder, image, megabytes):
        if sys.platform != "linux" or os.geteuid() != 0 or not _MKFS:
            pytest.skip("mounts a disk image, which needs Linux, root and mkfs.ext4")
        self.folder, self._image = folder, image
        folder.mkdir(exist_ok=True)
        with open(image, "wb") as file:
            file.truncate(megabytes << 20)
        subprocess.run([_MKFS, "-q", "-m", "0", "-b", "4096", "-N", "20000", image], check=True)
        if (mounted := self._mount()).returncode:
            pytest.skip(f"a disk image cannot be mounted here: {mounted.stderr.strip()}")
        (folder / "lost+found").rmdir()

    def _mount(self):
        # With no timed commits, and no flush at a rename, only what was really synced survives.
        options = "loop,commit=3600,noauto_da_alloc"
        return subprocess.run(["mount", "-o", options, self._image, self.folder], capture_output=True, text=True)

    def fill(self, leaving=0):
        """Twice, since ext4 gives back what it had set aside once the first lot is written."""
        with open(self.folder / ".filler", "ab", buffering=0) as file:
            for size in (1 << 20, 4096, 4096):
                with suppress(OSError):
                    while file.write(bytes(size)):
                        pass
                os.fsync(file.fileno())
            file.truncate(os.fstat(file.fileno()).st_size - leaving)

    def free(self):
        (self.folder / ".filler").unlink(missing_ok=True)

    def cut_power(self):
        """Nothing more reaches the disk. Whoever uses it must be killed before `power_on`."""
        fd = os.open(self.folder, os.O_RDONLY)
        fcntl.ioctl(fd, _SHUT_DOWN, struct.pack("I", _WITHOUT_FLUSHING))
        os.close(fd)

    def power_on(self):
        """From a copy, since another test's sandbox may still have the old one in its own table of mounts."""
        subprocess.run(["umount", self.folder], check=True)
        os.replace(shutil.copyfile(self._image, f"{self._image}.new"), self._image)
        self._mount().check_returncode()

    def remove(self):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
