"""The time zone of typed timestamps, which must not depend on the machine."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from paras_db.readers.frames import Frame, SourceBatch


def find_time_zone(schema: pa.Schema) -> str:
    """Return the zone that all timestamp columns with a zone share, or else UTC."""
    zones = {column.type.tz for column in schema if _has_time_zone(column.type)}
    return str(zones.pop()) if len(zones) == 1 else "UTC"


def convert_time_zone(frame: Frame, time_zone: str) -> Frame:
    """Return `frame` with its timestamps that have a zone in `time_zone`, as the same instants."""

    def convert_array(values: pa.Array) -> pa.Array:
        if _has_time_zone(values.type):
            return values.cast(pa.timestamp(values.type.unit, time_zone))
        return values

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        for arrays, describe_row in frame.scan_columns(columns):
            yield list(map(convert_array, arrays)), describe_row

    return replace(frame, scan_columns=scan_columns)


def _has_time_zone(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(data_type) and data_type.tz)
