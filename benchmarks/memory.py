"""Peak resident memory of `unhorse train` on all of IMDB with the defaults, from reading to saving. Linux."""

import resource
import subprocess
import sys
import tempfile
import time

from harness import parser, show

if __name__ == "__main__":
    given = parser(__doc__).parse_args()
    train, test = (given.data / "imdb" / f"{part}.parquet" for part in ("train", "test"))
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "unhorse",
            "train",
            train,
            "--test",
            test,
            "--out",
            out,
            "--device",
            "cpu",
        ]
        subprocess.run(command, check=True, stdout=sys.stderr)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    show([{"name": "peak_memory", "gigabytes": peak, "seconds": time.perf_counter() - began}], given.json)
