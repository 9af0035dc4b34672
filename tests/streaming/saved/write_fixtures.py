"""Write the saved streams in this directory from generated data. Run with paras-db 0.2.0 only."""

import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from paras_db import Stream

OUTPUT_DIRECTORY = Path(__file__).resolve().parent


def write_fixtures(input_directory):
    rng = random.Random(0)
    baskets = [sorted(rng.sample("abcdef", rng.randint(1, 4))) for _ in range(120)]
    order_lines = [f"T{number},{item}\n" for number, row in enumerate(baskets) for item in row]
    inputs = {
        "baskets": ("".join(",".join(row) + "\n" for row in baskets), ["--layout", "baskets"]),
        "orders": ("order,sku\n" + "".join(order_lines), ["--id", "order", "--item", "sku"]),
    }
    for name, (text, options) in inputs.items():
        (OUTPUT_DIRECTORY / f"{name}.csv").write_text(text)
        (input_path := input_directory / f"{name}.csv").write_text(text)
        state_path = OUTPUT_DIRECTORY / f"{name}_0.2.0.stream"
        command = [sys.executable, "-m", "paras_db", "stream", input_path, "--state", state_path]
        thresholds = ["--min-support", "0.1", "--min-confidence", "0.3"]
        subprocess.run([*command, *thresholds, *options], check=True)
    stream = Stream.load(OUTPUT_DIRECTORY / "baskets_0.2.0.stream")
    (OUTPUT_DIRECTORY / "baskets_0.2.0.pickle").write_bytes(pickle.dumps(stream))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_fixtures(Path(directory))
