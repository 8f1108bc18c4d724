"""One digest of what a user gave: data, settings, priors and functions.

It is the same in every process that is given the same inputs. A function is its code, its defaults,
its closure and the globals that it reads, and so on through its helpers. What is installed, or is part
of radjax, goes by its name and version. Any other object is what `pickle` would keep of it.
"""

import ast
import copyreg
import dis
import hashlib
import inspect
import os
import secrets
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module
from operator import methodcaller
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

PACKAGE = Path(__file__).parent.parent
LIBRARIES = tuple(
    os.path.join(str(folder), "")
    for folder in (PACKAGE, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
# What Python itself adds to a class, and what says only where the class was written.
CLASS_NOTES = {"__dict__", "__weakref__", "__doc__", "__annotations__", "__firstlineno__", "__slotnames__"}
CLASS_NOTES |= {"__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "_abc_impl", "__module__"}
CLASS_NOTES |= {"__annotate_func__", "__annotations_cache__", "__classdictcell__", "__static_attributes__"}
# Their versions differ from node to node, and change an answer by rounding at most.
NUMERICAL = {"jax", "jaxlib", "numpy", "numpyro", "scipy", "pandas"}


class OpaqueError(Exception):
    """The value holds something whose contents cannot be seen, such as an open file or a generator."""


def fingerprint(*values: Any, file_names: bool = True) -> str:
    """A digest of the contents of `values`. A file's path stands for its bytes and, by default, its name.

    Raises:
        OpaqueError: If equal digests would not show that the values are equal.
    """
    digest = _Digest(file_names)
    try:
        digest.add(values)
    except Exception as error:  # Any object's own methods may run here.
        raise OpaqueError(str(error)) from error
    return digest.hash.hexdigest()[:32]


def digest_or_token(value: Any) -> str:
    """The value's digest or, if it is opaque, a random one that matches nothing."""
    try:
        return fingerprint(value)
    except OpaqueError:
        return secrets.token_hex(16)


@cache
def release() -> str:
    """A digest of radjax's own source, which tells apart even two copies with one version number."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(PACKAGE.rglob("*.py"))))).hexdigest()[:32]


def is_own(value: Any) -> bool:
    """Whether this holds nothing but radjax's own functions and classes, and plain numbers and text."""
    if isinstance(value, tuple | list):
        return all(map(is_own, value))
    if isinstance(value, type):
        return value.__module__.startswith("radjax.")
    if isinstance(value, partial):
        return is_own([value.func, value.args, *value.keywords.values()])
    if isinstance(value, FunctionType):  # A wrapper may borrow a function's name, but not its globals.
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__globals__.get("__name__", "").startswith("radjax.") and is_own(held)
    return isinstance(value, str | int | float | np.generic | None)


class _Digest:
    def __init__(self, file_names: bool) -> None:
        self.hash, self._file_names = hashlib.sha256(), file_names
        self._open: list[int] = []  # The objects that are being added, to cut cycles.
        self._functions: dict[FunctionType, int] = {}

    def add(self, value: Any) -> None:
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):
            with open(value, "rb") as file:
                contents = hashlib.file_digest(file, "sha256").hexdigest()
            self._write("file", self._file_names and Path(value).name, contents)
        elif type(value) in (str, bytes, bool, int, float, complex, range) or value is None:
            self._write(value)
        elif id(value) in self._open:
            self._write("cycle", self._open[::-1].index(id(value)))
        elif isinstance(value, FunctionType) and value in self._functions:
            self._write("function", self._functions[value])
        else:
            self._open.append(id(value))
            self._write("open", type(value).__name__)
            for part in self._parts(value):
                self.add(part)
            self._write("close")
            self._open.pop()

    def _write(self, *words: Any) -> None:
        self.hash.update(ascii(words).encode())

    def _parts(self, value: Any) -> Any:
        """All that tells `value` from others of its type."""
        if type(value) in (list, tuple):
            return value
        if type(value) is dict or type(value).__name__ == "mappingproxy":
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(map(fingerprint, value))
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return str(value.dtype), jax.random.key_data(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array) and not np.ma.isMaskedArray(value):
            array = np.asarray(value)
            contents = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
            return array.shape, str(array.dtype), contents
        if isinstance(value, CodeType):
            shape = value.co_argcount, value.co_kwonlyargcount, value.co_flags & ~inspect.CO_NESTED
            constants = [c if isinstance(c, CodeType) else _constant(c) for c in value.co_consts]
            names = repr((value.co_names, value.co_varnames))
            return value.co_code, value.co_exceptiontable, shape, constants, names
        if isinstance(value, FunctionType):
            self._functions[value] = len(self._functions)
            return _function_parts(value)
        if isinstance(value, ModuleType):
            return _installed(value.__name__) or _attributes(value, vars(value))
        if isinstance(value, type):
            own = sorted((name, part) for name, part in vars(value).items() if name not in CLASS_NOTES)
            return value.__qualname__, _installed(value.__module__) or (value.__bases__, own)
        if inspect.ismethod(value):
            return value.__func__, value.__self__
        if isinstance(value, property | cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, jax.stages.Wrapped | staticmethod | classmethod) or hasattr(value, "cache_info"):
            return [value.__wrapped__]  # type: ignore[union-attr]
        if type(value).__module__.startswith("pandas") and hasattr(value, "index") and hasattr(value, "loc"):
            # Its own state depends on how the table was put together.
            is_table = hasattr(value, "columns")
            cells = list(value.items()) if is_table else (str(value.dtype), value.name, value.to_numpy())
            return value.index.to_numpy(), list(value.index.names), value.attrs, cells
        reduced: Any = copyreg.dispatch_table.get(type(value), methodcaller("__reduce_ex__", 4))(value)
        if isinstance(reduced, str):  # The name of something that exists once.
            return [reduced]
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2 and isinstance(parts[2], dict) and _installed(type(value).__module__):
            parts[2] = {name: part for name, part in parts[2].items() if not _is_memo(type(value), name)}
        return type(value), *parts


def _is_memo(kind: type, name: Any) -> bool:
    """Whether this attribute is a note, or is worked out from the others on first use."""
    return name in CLASS_NOTES or type(inspect.getattr_static(kind, str(name), None)).__name__ in (
        "cached_property",
        "lazy_property",
    )


def _constant(value: Any) -> Any:
    """A constant of some code, with text as bytes so that it does not pass for a file."""
    return ascii(value).encode() if isinstance(value, str) else value


def _installed(module: str | None) -> tuple[bytes, str] | None:
    """The name and version of a module that is not the user's to edit."""
    name = module or "builtins"
    package = name.partition(".")[0]
    file = getattr(sys.modules.get(name) or sys.modules.get(package), "__file__", None)
    if file.startswith(LIBRARIES) if file and name != "__main__" else package in sys.stdlib_module_names:
        version = "" if package in NUMERICAL else getattr(sys.modules.get(package), "__version__", "")
        return name.encode(), str(version)
    return None


def _function_parts(function: FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    held = dict(
        zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
    )
    if library := _installed(scope.get("__name__", "__main__")):
        # It may wrap a user's function, as those from `jax.vmap` do.
        return [library, code.co_qualname, held]
    steps, idle = list(_instructions(code)), _idle_names(code)
    held |= {s.argval: scope[s.argval] for s in steps if s.opname == "LOAD_GLOBAL" and s.argval in scope}
    held |= {s.argval: import_module(s.argval) for s in steps if s.opname == "IMPORT_NAME"}
    words = [step.argval for step in steps if isinstance(step.argval, str)]
    if {"globals", "eval", "exec"} & {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}:
        raise OpaqueError(f"{code.co_name} chooses what to read as it runs")
    parts: list[Any] = [code, function.__defaults__, function.__kwdefaults__, vars(function)]
    read = [held[name] for name in sorted(held.keys() - idle)]
    for value in read:
        is_module = isinstance(value, ModuleType) and not _installed(value.__name__)
        parts.append(_attributes(value, words) if is_module and "getattr" not in words else value)
    # A text in the code may name a file, a file in a folder that the function knows, or a variable.
    texts = [step.argval for step in steps if step.opname == "LOAD_CONST" and isinstance(step.argval, str)]
    texts = [text for text in texts if text not in idle]
    folders = [part for part in (*read, *texts) if isinstance(part, str | Path) and os.path.isdir(part)]
    paths = [os.path.join(folder, text.lstrip("/")) for folder in folders for text in texts]
    variables = list(map(os.environ.get, texts)) if {"environ", "getenv"} & set(words) else []
    return [*parts, texts, list(filter(os.path.isfile, paths)), variables]


def _attributes(module: ModuleType, names: list[str] | Mapping[str, Any]) -> list[Any]:
    """What a user's module holds under these names."""
    return [(name, part) for name, part in vars(module).items() if name in names and name[:2] != "__"]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@lru_cache(maxsize=1024)
def _idle_names(code: CodeType) -> set[str]:
    """The names and texts that cannot change what a function returns: it only logs to them, or stops."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except OSError, SyntaxError:
        return set()
    idle: list[ast.AST] = []
    catches = any(isinstance(node, ast.ExceptHandler) for node in ast.walk(tree))
    for node in ast.walk(tree):
        match node:
            case ast.If(test, [ast.Raise()], []) if not catches and ":=" not in ast.unparse(test):
                idle.append(test)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name() as log, "append" | "write"))):
                idle.append(log)
            case ast.AugAssign(ast.Name() as tally) | ast.AugAssign(ast.Subscript(ast.Name() as tally)):
                idle.append(tally)
            case ast.Call(ast.Name("open"), [path, ast.Constant("a" | "w")]):
                idle.append(path)
            case ast.Call(ast.Attribute(path, "open"), [ast.Constant("a" | "w")]):
                idle.append(path)
    harmless = {id(node) for part in idle for node in ast.walk(part)}
    uses = {
        (node.id if isinstance(node, ast.Name) else node.value, id(node) in harmless)
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Constant)
    }
    return {name for name, _ in uses if isinstance(name, str) and (name, False) not in uses}
