"""Read a Parquet file as a frame. Only the scanned columns are decoded."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa

from paras_db.readers import limits
from paras_db.readers.frames import (
    Frame,
    SourceBatch,
    attach_row_locators,
    choose_batch_size,
    sample_columns,
)
from paras_db.readers.sources.file_errors import translate_file_errors

_BLOCKS_PER_BATCH = 4


def open_parquet(source: Path | pa.Buffer, source_name: str) -> Frame:
    """Open a Parquet file that is on disk or in memory."""
    from pyarrow import parquet

    file = parquet.ParquetFile(source, buffer_size=limits.BLOCK_BYTES, pre_buffer=False)
    header = file.schema_arrow.names
    metadata = file.metadata

    def iter_arrays(columns: list[int], batch_size: int) -> Iterator[list[pa.Array]]:
        names = [header[column] for column in columns]
        with translate_file_errors(source_name):
            for batch in file.iter_batches(batch_size, columns=list(dict.fromkeys(names))):
                yield [batch.column(name) for name in names]

    def scan_columns(columns: list[int]) -> Iterator[SourceBatch]:
        # A row of long lists can be large, so a batch is also limited by the mean size of a row.
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        byte_count = sum(row_group.total_byte_size for row_group in row_groups)
        max_batch_bytes = _BLOCKS_PER_BATCH * limits.BLOCK_BYTES
        max_rows = 1 + max_batch_bytes * metadata.num_rows // (byte_count + 1)
        batch_size = min(max_rows, choose_batch_size(len(columns)))
        return attach_row_locators(iter_arrays(columns, batch_size), source_name)

    # Starting to read changes the batch size of a scan in progress, so this runs only once.
    @cache
    def read_sample() -> list[list[str]]:
        all_columns = list(range(len(header)))
        return sample_columns(next(iter_arrays(all_columns, limits.SAMPLE_ROWS), []))

    return Frame(source_name, header, read_sample, scan_columns, metadata.metadata or {})
