"""Names the formats that radjax does not read, each with a way to get a table from it."""

import os
import re

from radjax.errors import InputError

_LAYER = "export its points as CSV with their coordinates, as QGIS can"
_SHEET = "save it as xlsx or CSV"
_DOCUMENT = "give the table that it was made from, as CSV or xlsx"
_UNPACK = "unpack it and give the file inside"
_XML = r"\A\s*(?:<[?!][^>]*>\s*)*<(?:\w+:)?"

# What it is, its suffixes, a pattern for its start, and the remedy. The first that fits is taken.
_FORMATS = (
    ("an ERS (European Radiometric and Spectrometry) file", "ers", r"\bPE [-\d.]+[ ;]+PN [-\d.]+",
     "export a CSV file with columns lon (PE), lat (PN) and the count or dose rate"),
    ("a GPX track", "gpx", _XML + r"gpx\b", "export a CSV file with each point's lat, lon and count rate"),
    ("an NMEA log of positions", "nmea", r"\A(?:\$G[PNL][A-Z]{3},.*\s+){2}",
     "join the positions and the counts by their times in one CSV file"),
    ("a web page (HTML)", "html htm", r"(?i)\A\s*<(?:!doctype html|html|table)", _DOCUMENT),
    ("an XML file", "xml gml", r"\A\s*<\?xml", "export the readings as CSV or KML"),
    ("an ESRI shapefile", "shp shx dbf", r"\A\x00\x00\x27\x0a|(?s:\APK.*\.(?:shp|shx|dbf))", _LAYER),
    ("a GeoPackage or SQLite database", "gpkg sqlite db", r"\ASQLite format 3", _LAYER),
    ("a Geosoft database", "gdb", r"\A!CBD", "export its channels as CSV"),
    ("a PDF document", "pdf", r"\A%PDF-", _DOCUMENT),
    ("a Word document", "doc docx rtf", r"(?s)\APK.*word/|\A\{\\rtf", _DOCUMENT),
    ("an OpenDocument file (ODS)", "ods", r"(?s)\APK.*opendocument", _SHEET),
    ("an Excel file in a binary format (xls or xlsb)", "xls xlsb", r"\A\xd0\xcf\x11\xe0", _SHEET),
    ("a MATLAB file", "mat", r"\AMATLAB \d\.\d MAT", "write the table as CSV with writetable"),
    ("an HDF5 or netCDF file", "h5 hdf5 nc", r"\A(?:\x89HDF|CDF[\x01\x02])", "export the readings as CSV"),
    ("a Parquet file", "parquet", r"\APAR1", "export it as CSV, or pass it as a DataFrame"),
    ("a NumPy file", "npy npz", r"\A\x93NUMPY", "save it as CSV with a header, or pass a DataFrame"),
    ("an image (PNG, JPEG or TIFF)", "png jpg jpeg tif tiff", r"\A(?:\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*)",
     _DOCUMENT),
    ("an archive (7z, RAR, bzip2, xz or tar)", "7z rar bz2 xz tar tgz", r"\A(?:7z\xbc|Rar!|BZh\d1|\xfd7zXZ)",
     _UNPACK),
    ("a zip archive", "zip", r"\APK\x03\x04", _UNPACK),
)  # fmt: skip


class UnknownFormatError(InputError):
    """A file in which no table was found, and whose content does not say what else it is."""


def refuse_by_content(name: str, start: str) -> None:
    """Raises InputError if `start`, the file's first characters or bytes, shows one of these formats."""
    for what, _, pattern, remedy in _FORMATS:
        if re.search(pattern, start):
            raise _refusal(name, what, remedy)


def refuse_by_suffix(name: str) -> None:
    """Raises InputError if the name of a file that could not be read shows one of these formats."""
    for what, suffixes, _, remedy in _FORMATS:
        if os.path.splitext(name)[1][1:].lower() in suffixes.split():
            raise _refusal(name, what, remedy)


def _refusal(name: str, what: str, remedy: str) -> InputError:
    return InputError(f"{name}: is {what}, which radjax does not read; {remedy}.")
