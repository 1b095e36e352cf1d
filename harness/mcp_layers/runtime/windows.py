"""Processes on Windows. Each is put in a job object, whose members the system kills when pytest's handle to it closes."""

import asyncio
import ctypes
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

from mcp_layers.runtime import batch_files
from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.job import Job
from mcp_layers.runtime.process import Process

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101
_CREATE_SUSPENDED = 0x4


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("active_processes", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("classes", ctypes.c_uint32 * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Protocol(asyncio.subprocess.SubprocessStreamProtocol):
    """asyncio's own wait() lasts until the pipes close, which a grandchild can put off for ever."""

    def __init__(self) -> None:
        super().__init__(limit=1 << 16, loop=asyncio.get_running_loop())
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


if sys.platform == "win32":
    _kernel: Any = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p

    def _confine(pid: int) -> ctypes.c_void_p:
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        limits = _ExtendedLimits(flags=_KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits))
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        _kernel.AssignProcessToJobObject(job, process)
        _kernel.CloseHandle(process)
        return job

    class WindowsProcess(Process):
        async def start(self, job: Job) -> None:
            import psutil

            loop = asyncio.get_running_loop()
            how: dict[str, Any] = {
                "cwd": job.cwd,
                "env": job.env,
                "stdin": subprocess.PIPE if job.stdio else subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE if job.stdio else subprocess.STDOUT,
                # Suspended, so that it starts nothing before it is in the job.
                "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED,
            }
            try:
                if batch_files.is_batch_file(job.command[0]):
                    line = batch_files.command_line(job.command)
                    self._transport, protocol = await loop.subprocess_shell(_Protocol, line, **how)
                else:
                    self._transport, protocol = await loop.subprocess_exec(_Protocol, *job.command, **how)
            except (OSError, ValueError) as error:
                raise Unavailable(f"{job.command[0]} could not be run: {error}") from None
            self._job, self._grace = _confine(self._transport.get_pid()), job.grace
            psutil.Process(self._transport.get_pid()).resume()
            if job.stdio:
                self.stdin, self.stdout = protocol.stdin, protocol.stdout
            log = protocol.stderr or protocol.stdout
            assert log
            self._watch(log, asyncio.create_task(self._exit_status(protocol)))

        async def _exit_status(self, protocol: _Protocol) -> int:
            await protocol.exited.wait()
            return self._transport.get_returncode() or 0

        async def _end_tree(self) -> None:
            with suppress(OSError):
                if self.status is None:
                    self._transport.send_signal(signal.CTRL_BREAK_EVENT)
                    await asyncio.wait([self._ended], timeout=self._grace)
            _kernel.TerminateJobObject(self._job, 1)
            _kernel.CloseHandle(self._job)
            self._transport.close()
            await self.wait()

        def _root(self) -> tuple[int, int]:
            return self._transport.get_pid(), self._transport.get_pid()
