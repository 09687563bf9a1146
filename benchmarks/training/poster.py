"""The 2015 poster's set-up on IMDB's short reviews. The run is kept in --out, so the command resumes."""

import unhorse
from benchmarks.hardening.sets import splits
from benchmarks.harness import add_cache, parser, show

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--workers", type=int)
    add_cache(arguments, "poster")
    given = arguments.parse_args()
    train, dev, test = (splits(given, "short_imdb")[part] for part in ("train", "dev", "test"))
    settings = {"preset": "poster", "seeds": given.seeds, "audit_rows": 0, "workers": given.workers}
    result = unhorse.compare(train, given.out / "run", dev=dev, test=test, **settings)
    gaps = {"adversarial": result.difference, "noise": result.noise_difference}
    changes = {arm: f"{gap.mean:+.1%} ({gap.low:+.1%} to {gap.high:+.1%})" for arm, gap in gaps.items()}
    rows = [
        {
            "arm": arm,
            "test accuracy": f"{one.accuracy:.1%}",
            "minus vanilla": changes.get(arm, "").replace("%", ""),
        }
        for arm, one in result.arms.items()
    ]
    show(rows, given)
