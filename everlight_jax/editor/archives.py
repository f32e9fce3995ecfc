"""Downloads as one file each, and results that come back as a zip archive."""

import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from everlight_jax.errors import EverLightError
from everlight_jax.results import storage

# A result of the greatest width, with a linear photo, is under 1 GiB.
MAX_UNPACKED = 2 << 30
PLAIN_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


def pack(folder: Path) -> Path:
    """The folder's only file, or else a zip archive of it, made beside it."""
    files = sorted(filter(Path.is_file, folder.rglob("[!.]*")))
    if len(files) == 1:
        return files[0]
    with zipfile.ZipFile(archive := folder.with_suffix(".zip"), "w") as packed:
        for file in files:
            packed.write(file, file.relative_to(folder))
    return archive


def unpack_result(archive: Path, folder: Path) -> Path:
    """Takes the files beside the archive's result.json, in whichever of its folders that lies."""
    try:
        with zipfile.ZipFile(archive) as packed:
            # Some Windows programs write backslashes.
            members = {PurePosixPath(m.filename.replace("\\", "/")): m for m in packed.infolist()}
            homes = [path.parent for path in members if path.name == storage.RECORD]
            if len(homes) != 1:
                raise EverLightError(
                    f"{archive}: holds {len(homes) or 'no'} results. "
                    "Open a photo, or one download of the kind Result folder."
                )
            own = {
                path.name: member
                for path, member in members.items()
                if path.parent == homes[0] and PLAIN_NAME.fullmatch(path.name)
            }
            if sum(member.file_size for member in own.values()) > MAX_UNPACKED:
                raise EverLightError(f"{archive}: unpacks to over {MAX_UNPACKED >> 30} GiB.")
            folder.mkdir()
            for name, member in own.items():
                with packed.open(member) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise EverLightError(
            f"{archive}: is damaged, locked or no zip archive. Download it again, or unpack it."
        ) from error
    return folder
