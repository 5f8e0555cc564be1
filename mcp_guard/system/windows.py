"""The calls of Windows that Python does not wrap. Import this only there.

A job holds a process and all that it starts. Windows ends them when the job's last handle is closed,
so a server's tree dies with the guard, however the guard ends.
"""

import ctypes
import sys
from ctypes import wintypes

assert sys.platform == "win32"

import msvcrt  # noqa: E402 - only Windows has it

START_SUSPENDED = 0x0800_0004
"""CREATE_SUSPENDED, and CREATE_NO_WINDOW, so that a server opens no console of its own."""

_PROCESS_RIGHTS = 0x0901  # to end it, to put it in a job, and to resume it
_THIS_PROCESS = wintypes.HANDLE(-1)
_EXTENDED_LIMIT_INFORMATION = 9
_LIMIT_PROCESS_TIME, _LIMIT_PROCESS_MEMORY, _KILL_ON_JOB_CLOSE = 0x0002, 0x0100, 0x2000
_TICKS_PER_SECOND = 10_000_000
_PIPE_LOCAL_INFORMATION, _PIPE_STATE_FIELD, _PIPE_CLOSING = 24, 8, 4
_LONGEST_PATH = 32_768

_kernel32, _ntdll = ctypes.WinDLL("kernel32", use_last_error=True), ctypes.WinDLL("ntdll")
_kernel32.OpenProcess.restype = _kernel32.CreateJobObjectW.restype = wintypes.HANDLE

_jobs: dict[int, wintypes.HANDLE] = {}
"""The job of each server, by its process id."""


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("process_ticks", ctypes.c_int64),
        ("job_ticks", ctypes.c_int64),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("active_processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("job_memory_and_peaks", ctypes.c_size_t * 3),
    )


def resume_in_job(pid: int) -> None:
    """Put a suspended process in a job of its own, before it can start another, and let it run."""
    process = wintypes.HANDLE(_kernel32.OpenProcess(_PROCESS_RIGHTS, False, pid))
    if not process:
        raise ctypes.WinError(ctypes.get_last_error())
    _jobs[pid] = _new_job(process, _JobLimits(flags=_KILL_ON_JOB_CLOSE))
    status = _ntdll.NtResumeProcess(process)
    _kernel32.CloseHandle(process)
    if status < 0:
        end_job(pid)
        raise ctypes.WinError(_ntdll.RtlNtStatusToDosError(status))


def end_job(pid: int) -> None:
    """Kill a process that `resume_in_job` resumed, and all that it started."""
    _kernel32.CloseHandle(_jobs.pop(pid))


def limit_this_process(memory_bytes: int, cpu_seconds: int) -> None:
    limits = _JobLimits(
        flags=_LIMIT_PROCESS_MEMORY | _LIMIT_PROCESS_TIME,
        process_memory=memory_bytes,
        process_ticks=cpu_seconds * _TICKS_PER_SECOND,
    )
    _new_job(_THIS_PROCESS, limits)


def _new_job(process: wintypes.HANDLE, limits: _JobLimits) -> wintypes.HANDLE:
    """Put a process in a new job. Where a sandbox forbids that, the process runs without one."""
    job = wintypes.HANDLE(_kernel32.CreateJobObjectW(None, None))
    _kernel32.SetInformationJobObject(
        job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    )
    _kernel32.AssignProcessToJobObject(job, process)
    return job


def is_closing(fd: int) -> bool:
    """Whether this is a pipe whose other end is closed. No thread may be reading it."""
    status, fields = (ctypes.c_size_t * 2)(), (wintypes.ULONG * 10)()
    pipe = wintypes.HANDLE(msvcrt.get_osfhandle(fd))
    _ntdll.NtQueryInformationFile(pipe, status, fields, ctypes.sizeof(fields), _PIPE_LOCAL_INFORMATION)
    return bool(fields[_PIPE_STATE_FIELD] == _PIPE_CLOSING)


def short_path(path: str) -> str:
    """The path in short names such as PROGRA~1, or as it is if its drive keeps none."""
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    return buffer.value if _kernel32.GetShortPathNameW(path, buffer, len(buffer)) else path
