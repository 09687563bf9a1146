"""The main job on real film reviews, in a few minutes. `make demo` runs this."""

import sys
from pathlib import Path

from unhorse import demo
from unhorse.commands.cli.app import main

FOLDER = Path("runs")

if __name__ == "__main__":
    demo.main(FOLDER)
    sys.argv[1:] = ["compare", str(FOLDER / "reviews.csv"), "--out", str(FOLDER / "demo-run"), *sys.argv[1:]]
    main()
