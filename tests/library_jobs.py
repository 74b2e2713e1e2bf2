"""Jobs for the child that holds DXC's DLL. The child imports this file, so it imports little."""

import ctypes
import os
import time


def process_id(library):
    return os.getpid()


def read_from_nowhere(library):
    library._blobs.call(7, ctypes.c_void_p(8), 1 << 16, 0, ctypes.byref(ctypes.c_void_p()))


def hang(library):
    time.sleep(200)


def validator_found_by_name(library):
    """DXC v1.8.2405 looks for it in this way."""
    kernel = ctypes.WinDLL("kernel32")
    kernel.LoadLibraryW.restype = ctypes.c_void_p
    path = ctypes.create_unicode_buffer(1024)
    kernel.GetModuleFileNameW(ctypes.c_void_p(kernel.LoadLibraryW("dxil.dll")), path, len(path))
    return path.value
