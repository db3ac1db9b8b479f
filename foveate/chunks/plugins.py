"""Operators from a user's own `.py` file."""

import sys
import threading
import traceback
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from xxhash import xxh3_64, xxh3_64_hexdigest

from foveate.chunks.operator import AnyOperator, operators_in
from foveate.errors import FoveateError, reason

_loading = threading.Lock()


def load_operators(path: Path) -> dict[str, AnyOperator]:
    """Run a file and return the operators that it declares."""
    if not path.is_file():
        raise FoveateError(f"{path}: no such file of operators")
    operators = _execute(str(path.resolve()), path.read_bytes())
    if not operators:
        raise FoveateError(f"{path}: no function here is decorated with @operator")
    return operators


def _execute(file: str, source: bytes) -> dict[str, AnyOperator]:
    module = ModuleType(f"foveate_user_{xxh3_64_hexdigest(source)}")
    module.__file__ = file
    folder = Path(file).parent
    with _loading:
        sys.modules[module.__name__] = module
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        try:
            exec(compile(decode_source(source), file, "exec"), vars(module))
        except Exception as error:
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
            ]
            raise FoveateError(f"{file}{f', line {lines[-1]}' if lines else ''}: {reason(error)}") from error
        finally:
            sys.path.remove(str(folder))
        digest = xxh3_64(source)
        for name in sorted(sys.modules.keys() - before):
            if helper := _file_beside(folder, name):
                digest.update(helper.read_bytes())
                del sys.modules[name]  # so that the next load sees an edit, and counts this file again
    operators = {name: found for name, found in operators_in(vars(module)).items() if not found.builtin}
    for name, found in operators.items():
        found.source_digest = digest.hexdigest()
        found.recipe = _on_worker, (file, source, found.source_digest, name)
    return operators


def _file_beside(folder: Path, module: str) -> Path | None:
    """The file of a module that was imported from the user's folder."""
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    stem = folder.joinpath(*module.split("."))
    return file if file in (stem.with_suffix(".py"), stem / "__init__.py") else None


def _on_worker(file: str, source: bytes, digest: str, name: str) -> AnyOperator:
    """Workers get the file's text, so they need no copy of it, and run it once."""
    return _executed_once(file, source, digest)[name]


@lru_cache(maxsize=32)
def _executed_once(file: str, source: bytes, digest: str) -> dict[str, AnyOperator]:
    return _execute(file, source)
