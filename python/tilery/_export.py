"""Links a kernel into a shared library with a C header. docs/export.md describes what users get."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilery import _core
from tilery._trace import Kind, Slot, Traced
from tilery._trace.exporting import map_template

_PACKAGE = Path(__file__).parent
_COPIED = re.compile(r"lib(fmt|hwy|sleef)")
_C_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{"bool": "bool", "int": "int64_t", "float16": "uint16_t", "bfloat16": "uint16_t"},
    **{"float32": "float", "float64": "double", "complex64": "float", "complex128": "double"},
}


class Exported(NamedTuple):
    header: Path
    library: Path


class _Parameter(NamedTuple):
    declaration: str
    address: str
    note: str


def _slots(traced: Traced) -> list[Slot]:
    found: list[Slot] = []
    map_template(lambda leaf: found.append(leaf) if isinstance(leaf, Slot) else None, traced.result)
    return found


def _note(name: str, dtype: str, rank: int | None) -> str:
    return f"{name}: {dtype}" + ("" if rank is None else f", rank {rank}")


def _parameters(traced: Traced) -> tuple[list[_Parameter], list[_Parameter]]:
    if traced.captured:
        raise _core.CompileError("an exported kernel cannot read an array from a global. Make it an argument.")
    arguments = []
    for number, argument in enumerate(traced.program.arguments):
        if argument.byte_swapped:
            raise TypeError(f"'{argument.name}' is not native-endian. Convert it before exporting.")
        name = f"a{number}_" + "_".join(re.findall(r"[A-Za-z0-9]+", argument.name))
        if argument.is_array:
            note = _note(name, argument.dtype, len(argument.shape)) + ", written" * (number in traced.written)
            arguments.append(_Parameter(f"const TyArray* {name}", name, note))
        else:
            note = _note(name, argument.dtype, None)
            arguments.append(_Parameter(f"{_C_TYPES[argument.dtype]} {name}", f"&{name}", note))
    results = []
    for number, slot in enumerate(_slots(traced)):
        name, is_array = f"result{number}", slot.kind in (Kind.ARRAY, Kind.ARGUMENT)
        declaration = f"{'TyArray' if is_array else _C_TYPES[slot.dtype]}* {name}"
        results.append(_Parameter(declaration, name, _note(name, slot.dtype, slot.rank if is_array else None)))
    return arguments, results


def _header(symbol: str, target: str, prototype: str, notes: Sequence[str]) -> str:
    listed = "".join(f"\n *   {note}" for note in notes)
    return f"""/* Exported by Tilery for {target}. Link with -l{symbol}. */
#pragma once

{(_PACKAGE / "types.h").read_text()}
#ifdef __cplusplus
extern "C" {{
#endif

/* Returns a TyStatus. Results are filled only with TY_OK.{listed} */
{prototype};
/* Why this thread's last call failed. */
const char* {symbol}_error(void);
/* Releases an array that was returned. */
void {symbol}_free(TyArray* result);

#ifdef __cplusplus
}}
#endif
"""


def _glue(symbol: str, prototype: str, count: int, call: str) -> str:
    lines = [f'#include "{symbol}.h"']
    for n in range(count):
        for name in (f"manifest{n}", f"cubin{n}"):
            lines += [
                f'__asm__(".pushsection .rodata; {name}: .incbin \\"{name}\\"; {name}_end: .byte 0; .popsection");',
                f'extern const char {name}[] __attribute__((visibility("hidden")));',
                f'extern const char {name}_end[] __attribute__((visibility("hidden")));',
            ]
        lines.append(f"int entry{n}(void*);")
    variants = "".join(f"{{entry{n}, manifest{n}, cubin{n}, cubin{n}_end}}, " for n in range(count))
    return "\n".join(lines) + (
        f"""
struct TyVariant {{ int (*entry)(void*); const char *manifest, *cubin, *cubin_end; }};
static const struct TyVariant variants[] = {{{variants}{{0}}}};
int tilery_run(const struct TyVariant*, const void* const*, void* const*, int, void*);
const char* tilery_error(void);
void tilery_free(TyArray*);
{prototype} {{ return tilery_run(variants, {call}); }}
const char* {symbol}_error(void) {{ return tilery_error(); }}
void {symbol}_free(TyArray* result) {{ tilery_free(result); }}
"""
    )


def _link(work: Path, symbol: str, count: int, libraries: Sequence[Path]) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise RuntimeError(f"exporting needs a C compiler to link with, and {compiler[0]} is not there. Install gcc.")
    (work / "exports").write_text(f"{{ global: {symbol}; {symbol}_error; {symbol}_free; local: *; }};")
    # Its threads outlive a dlclose. RPATH, unlike RUNPATH, also serves what the copied libraries need.
    options = f"-Wl,-soname,lib{symbol}.so,--version-script=exports,-z,defs,-z,nodelete,--gc-sections,-s"
    done = subprocess.run(
        [
            *compiler,
            *("-shared", "-fPIC", "-O1", "-o", f"lib{symbol}.so", "glue.c", *(f"code{n}.o" for n in range(count))),
            *map(str, (_PACKAGE / "libtilery_runtime.a", *libraries)),
            *("-l:libstdc++.so.6", "-lm", "-ldl", "-pthread"),
            *(options, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"),
        ],
        cwd=work,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{compiler[0]} could not link the library:\n{done.stderr}")


def export(
    trace: Callable[..., Traced],
    tunings: _core.Tunings,
    examples: Sequence[tuple[Any, ...]],
    folder: Path,
    name: str,
    target: str,
) -> Exported:
    if not re.fullmatch(r"[A-Za-z0-9_]+", name):
        raise ValueError(f"{name!r} cannot name a C function. Pass name= with ASCII letters, digits and underscores.")
    symbol, reach = f"ty_{name}", _core.Reach
    arguments, results = _parameters(trace(examples[0]))
    for example in examples[1:]:
        if _parameters(trace(example)) != (arguments, results) or not _core.same_types(example, examples[0]):
            raise TypeError("the examples differ in more than their sizes, strides and numbers. Export each by itself.")
    plans: list[tuple[Any, ...]] = [(trace, example, target, tunings) for example in examples]
    for general in (reach.ANY_SIZE, reach.ANY_STRIDES):
        plans += [(functools.partial(trace, reach=general), example, target, None) for example in examples]

    on_gpu = target.startswith("cuda")
    declarations = [each.declaration for each in arguments + results] + ["int device", "void* stream"] * on_gpu
    prototype = f"int {symbol}({', '.join(declarations) or 'void'})"
    given, taken = ("".join(f"{each.address}, " for each in side) for side in (arguments, results))
    call = f"(const void*[]){{{given}0}}, (void*[]){{{taken}0}}, {'device, stream' if on_gpu else '-1, 0'}"
    libraries = [path for path in map(Path, _core.needed_libraries()) if _COPIED.match(path.name)]

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        work = Path(temporary)
        for n, plan in enumerate(plans):
            code, cubin, manifest = _core.exported_variant(*plan, _slots, f"entry{n}")
            (work / f"code{n}.o").write_bytes(code)
            (work / f"cubin{n}").write_bytes(cubin)
            (work / f"manifest{n}").write_text(manifest, "utf-8")
        notes = [each.note for each in arguments + results]
        (work / f"{symbol}.h").write_text(_header(symbol, target, prototype, notes))
        (work / "glue.c").write_text(_glue(symbol, prototype, len(plans), call))
        _link(work, symbol, len(plans), libraries)
        for library in libraries:
            shutil.copy(library, work)
        # Files are replaced whole, since a running program may have the old ones mapped.
        for file in (*(library.name for library in libraries), f"lib{symbol}.so", f"{symbol}.h"):
            (work / file).replace(folder / file)
    return Exported(folder / f"{symbol}.h", folder / f"lib{symbol}.so")
