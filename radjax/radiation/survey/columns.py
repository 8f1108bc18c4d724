"""The columns of a survey, and what people and loggers call them."""

from collections.abc import Container

_SPELLINGS = {
    "x": "east, easting, pos x, x pos, x position, position x, x coord, x coordinate, utm x, x utm, utm e, "
    "utm easting",
    "y": "north, northing, pos y, y pos, y position, position y, y coord, y coordinate, utm y, y utm, utm n, "
    "utm northing",
    "lat": "latitude, gps lat, gps latitude",
    "lon": "longitude, long, lng, gps lon, gps long, gps longitude",
    "counts": "count, cts, cnt, gross counts, total counts, raw counts, pulses, "
    "cumulative counts, accumulated counts, running total, total count",
    "exposure": "exposure time, live time, live, duration, dwell, dwell time, count time, counting time, "
    "acquisition time, acq time, integration time, measurement time, measuring time",
    "z": "agl, height agl, alt agl, altitude agl, height above ground, altitude above ground, "
    "detector height, radar alt, radar altitude, ralt, laser alt, laser altitude, lalt, ground clearance",
    "cps": "gross cps, total cps",
    "cpm": "gross cpm, total cpm",
    "count_rate": "rate, counting rate, gross count rate",
    "dose_rate": "dose, ambient dose rate, dose equivalent rate, ader, der, h*(10), exposure rate, "
    "kerma rate, air kerma rate, Sv/h, Gy/h, R/h",
    "time": "timestamp, date time, unix time, unix timestamp, epoch, epoch sec, utc, time utc, utc time, "
    "gps time, elapsed, elapsed time, t, captured at, captured time",
    "date": "",
    "detector": "det, detector id, detector name, sensor, sensor id",
    "efficiency": "eff, relative efficiency",
    "background_rate": "bg rate, bkg rate, background cps, background cpm, bg cps, bkg cps",
    "spectrum": "spectrum file, spectrum path",
    "fix": "gps fix, fix quality, gps valid",
    "accuracy": "gps accuracy, horizontal accuracy, hacc",
    "hdop": "gps hdop",
    "satellites": "sats, num sats, n sats, num satellites, gps satellites, gps sats, satellites used",
    # Usually above the sea or the ellipsoid, so it is recognised only to say that it was not used.
    "altitude": "alt, height, elevation, elev, ele, gps alt, gps altitude, galt, wgs84 alt, asl, msl",
}
NAMES = {name: tuple(filter(None, spellings.split(", "))) for name, spellings in _SPELLINGS.items()}

# What the detector measured, from the closest to raw counts to the farthest.
READINGS = ("counts", "cps", "cpm", "count_rate", "dose_rate")


def is_log(columns: Container[str], rows: int) -> bool:
    """Whether an instrument wrote a table: it has timestamps, or more GPS fixes than anyone would type."""
    return "time" in columns or "date" in columns or ("lat" in columns and rows >= 100)
