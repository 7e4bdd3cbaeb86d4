"""Find the files that GDAL reads along with a dataset, such as a shapefile's `.dbf`."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from urbanlens.errors import InputError

_SIDECAR_SUFFIXES = {
    *(".cpg", ".csvt", ".dat", ".dbf", ".gfs", ".gpkg-wal", ".mid", ".prj", ".shx", ".xsd"),
    *(".aux", ".jgw", ".msk", ".ovr", ".pgw", ".tfw", ".wld"),
}
_VRT_SOURCE_TAGS = {"SrcDataSource", "SourceFilename", "SourceDataset"}


def is_sidecar(file: Path) -> bool:
    """Return whether the suffix of `file` is that of a vector or raster sidecar file."""
    return file.suffix.lower() in _SIDECAR_SUFFIXES or file.name.lower().endswith(".aux.xml")


def add_sidecar_files(files: list[Path]) -> list[Path]:
    """List every file that makes up the given datasets.

    Args:
        files: Dataset files or directories.

    Returns:
        Each file followed by its sidecars and, for a VRT, its local sources. A directory is
        replaced by the files under it. Content hashes depend on this order.

    Raises:
        InputError: A VRT is not well-formed XML.
    """
    # Each directory is listed once, since it may contain 100,000 tiles or photos.
    sidecars = defaultdict(list)
    for directory in {file.parent for file in files}:
        for sidecar in sorted(filter(is_sidecar, directory.glob("*"))):
            sidecars[_get_dataset_key(sidecar)].append(sidecar)
    dataset_files = []
    for file in files:
        dataset_files += _list_dataset_files(file, sidecars[_get_dataset_key(file)])
    return dataset_files


def _get_dataset_key(file: Path) -> tuple[Path, str]:
    return file.parent, file.name.partition(".")[0]


def _list_dataset_files(file: Path, sidecars: list[Path]) -> list[Path]:
    if file.is_dir():
        return sorted(path for path in file.rglob("*") if path.is_file())
    files = [file, *(path for path in sidecars if path.name.startswith(f"{file.stem}."))]
    if file.suffix.lower() == ".vrt":
        files += add_sidecar_files(_list_vrt_sources(file))
    return files


def _list_vrt_sources(file: Path) -> list[Path]:
    try:
        tree = ElementTree.parse(file)
    except ElementTree.ParseError as error:
        raise InputError(f"{file.name}: this is not a readable VRT: {error}.") from error
    links = [element.text or "" for element in tree.iter() if element.tag in _VRT_SOURCE_TAGS]
    sources = {file.parent / link for link in links if not link.startswith("/vsi")}
    return sorted(sources - {file})
