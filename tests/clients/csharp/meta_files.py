"""Unity's .meta files. It ignores a package's file that has none.

python -m tests.clients.csharp.meta_files    # writes those that are missing
"""

import uuid

from tests.clients.csharp.toolchain import PACKAGE


def imported(folder=PACKAGE):
    """Yield the files and folders that Unity sees."""
    for path in sorted(folder.iterdir()):
        if not (path.name.startswith(".") or path.name.endswith(("~", ".meta"))):
            yield path
            if path.is_dir():
                yield from imported(path)


def meta_of(path):
    return path.with_name(f"{path.name}.meta")


if __name__ == "__main__":
    for path in imported():
        if not meta_of(path).exists():
            folder = "folderAsset: yes\n" * path.is_dir()
            meta_of(path).write_text(f"fileFormatVersion: 2\nguid: {uuid.uuid4().hex}\n{folder}")
