"""`python -m tests.support.as_nobody ARGS`, run by root, is `hookledger ARGS` run by an ordinary user.

Python or the checkout may lie under /root, so the import path is opened first and kept as descriptors.
"""

import os
import pwd
import runpy
import sys
from pathlib import Path


def _reachable(folders):
    return [f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}" for folder in folders if Path(folder).is_dir()]


if __name__ == "__main__":
    account = pwd.getpwnam("nobody")
    sys.path[:] = _reachable(sys.path)
    for module in list(sys.modules.values()):
        if isinstance(getattr(module, "__path__", None), list):
            module.__path__ = _reachable(module.__path__)
    os.chdir("/")
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    runpy.run_module("ops", run_name="__main__")
