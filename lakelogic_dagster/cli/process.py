"""Settings for a process that is the command line's own. A program that embeds the library gets none."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# Both are optional, yet pyarrow imports them wherever they are installed, which doubles the start.
_FRAME_LIBRARIES = ("numpy", "pandas")


class _WithoutFrameLibraries(PathFinder):
    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return None if fullname in _FRAME_LIBRARIES else super().find_spec(fullname, path, target)


class OwnProcess:
    def __enter__(self) -> "OwnProcess":
        # Most of a short run is imports, whose many objects are not worth searching for garbage.
        gc.set_threshold(500_000)
        # Pydantic would search every installed package for plugins, which only watch what it validates.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
        return self

    def __exit__(self, *_: object) -> None:
        gc.freeze()

    def do_without_pandas(self) -> None:
        """From here on, it is as if pandas and NumPy were not installed, unless one is already in use."""
        if sys.modules.keys().isdisjoint(_FRAME_LIBRARIES):
            sys.meta_path[:] = [_WithoutFrameLibraries if one is PathFinder else one for one in sys.meta_path]
