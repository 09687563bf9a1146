"""The main job on real film reviews, in a few minutes. `make demo` runs this."""

import sys
from pathlib import Path

from unhorse.commands.cli.app import main
from unhorse.demo import write_samples

FOLDER = Path("runs")

if __name__ == "__main__":
    write_samples(FOLDER)
    sys.argv[1:] = ["compare", str(FOLDER / "reviews.csv"), "--out", str(FOLDER / "demo-run"), *sys.argv[1:]]
    main()
