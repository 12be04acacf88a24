"""Loads the shared library at run time, and tries a callback, thread data and a trap."""

import _ctypes
import threading
from ctypes import *


class Source(Structure):
    _fields_ = [("name", c_char_p), ("text", c_char_p), ("length", c_size_t)]


class Trap(Structure):
    _fields_ = [("kind", c_int), ("detail", c_size_t)]


IL = b"""
thread data $total = { l 100 }
export function l $add(l %x) {
@start
    %x =l call $scale(l %x)
    %total =l loadl thread $total
    %total =l add %total, %x
    storel %total, thread $total
    ret %total
}
export function $fail(l %x) {
@start
    call $scale(l %x)
    hlt 7
}"""

library = CDLL("libqbers.so")


def call(name, result, *arguments):
    function = getattr(library, "qbers_" + name)
    function.restype = result
    return c_void_p(function(*arguments)) if result is c_void_p else function(*arguments)


Function = CFUNCTYPE(c_int64, c_int64)
scaled, asked = [], []
scale = Function(lambda x: scaled.append(x) or 3 * x)


@CFUNCTYPE(c_void_p, c_void_p, c_char_p)
def resolver(data, name):
    asked.append(name)
    return cast(scale, c_void_p).value if name == b"scale" else None


options, linker = call("options_new", c_void_p), call("linker_new", c_void_p)
assert call("options_set", c_bool, options, b"tiered", b"on", None)
assert call("linker_resolver", c_bool, linker, resolver, None, None)
source = Source(b"test.ssa", IL, len(IL))
module = call("module_compile", c_void_p, linker, byref(source), c_size_t(1), options, None)
assert b"scale" in asked

add = Function(call("module_lookup", c_void_p, module, b"add", None).value)
fail = call("module_lookup", c_void_p, module, b"fail", None)
results = []


def work(step):
    sums = [add(step), add(step)]
    trap, report = Trap(), c_void_p()
    has_returned = call("guard", c_bool, fail, c_void_p(55), byref(trap), byref(report))
    text = call("report_text", c_char_p, report, None)
    call("report_free", None, report)
    results.append((sums, has_returned, trap.kind, trap.detail, text))


work(1)
assert call("module_optimise", c_bool, module, None)
thread = threading.Thread(target=work, args=[10])
thread.start()
thread.join()
trapped = (False, 1, 7, b"error: `hlt 7` reached\n  in $fail")
assert results == [([103, 106], *trapped), ([130, 160], *trapped)], results
assert scaled == [1, 1, 55, 10, 10, 55] and add(0) == 106

for name, handle in [("module", module), ("linker", linker), ("options", options)]:
    call(name + "_free", None, handle)

# Its signal handlers are still installed, so it must stay.
_ctypes.dlclose(library._handle)
assert "libqbers" in open("/proc/self/maps").read()
print("done")
