"""The kinds of image file that a search finds, and why some of them are refused."""

from everlight_jax.errors import EverLightError
from everlight_jax.io.sources import Source

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
# HDR comes first, so that a map is preferred to a preview of the same name.
READ_SUFFIXES = (
    *(".exr", ".sxr", ".hdr", ".rgbe"),
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".insp", ".png", ".apng", ".tif", ".tiff", ".webp"),
    *(".avif", ".jxl", ".bmp", ".gif", ".tga", *HEIF_SUFFIXES),
)
FILM_SUFFIXES = (".dpx", ".cin")
UNREAD_SUFFIXES = (
    *FILM_SUFFIXES,
    *(".jp2", ".j2k", ".jpf", ".jpx", ".jxr", ".wdp", ".ppm", ".pgm", ".pnm", ".pbm", ".pam"),
    *(".pfm", ".dds", ".ktx", ".ktx2", ".sgi", ".rgb", ".rla", ".iff", ".pcx", ".pic", ".qoi"),
)
# A search lists the unread ones too, so that each is refused by name.
IMAGE_SUFFIXES = (*READ_SUFFIXES, *UNREAD_SUFFIXES)
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
    *(".ari", ".dcr", ".fff", ".gpr", ".kdc", ".mef", ".mos"),
)
# What a photo is made from. Beside a photo of the same name, it is not one more.
ORIGINAL_SUFFIXES = (*RAW_SUFFIXES, ".psd", ".psb", ".xcf", ".kra", ".afphoto")


def raw_error(source: Source) -> EverLightError:
    return EverLightError(
        f"{source}: is a camera raw file, and only its thumbnail could be read. "
        "Develop it to JPEG, TIFF or EXR first."
    )


def damaged_error(source: Source) -> EverLightError:
    return EverLightError(f"{source}: is cut off or damaged. Copy or export it again.")


def unknown_error(source: Source, has_heif: bool) -> EverLightError:
    """For a file whose content no decoder knows."""
    if source.suffix in RAW_SUFFIXES:
        return raw_error(source)
    if source.start(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1") and not has_heif:
        cause = "HEIC needs an extra package. Run: pip install pillow-heif"
    elif source.suffix in FILM_SUFFIXES:
        cause = "is a film scan, whose tags seldom say which log curve it has. Export it as EXR."
    elif source.suffix in (*UNREAD_SUFFIXES, *ORIGINAL_SUFFIXES):
        cause = f"{source.suffix} files are not read. Save it as JPEG, PNG, TIFF or EXR."
    else:
        cause = "is not an image in a known format. Save it as JPEG, PNG, TIFF or EXR."
    return EverLightError(f"{source}: {cause}")
