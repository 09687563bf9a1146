"""A study under way: the search, and then the winners' fresh fits."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError
from unhorse.files import RunFolder, write_atomically
from unhorse.jobs.cluster import Cluster
from unhorse.jobs.entrants import Entrants
from unhorse.jobs.pools import KILLED, Errand, Pool, run_errands
from unhorse.jobs.replaying import result_in
from unhorse.jobs.trials import run_final, run_trial
from unhorse.jobs.workers import Processes, usual_workers
from unhorse.report.progress import announce, duration
from unhorse.report.study_summary import trial_line
from unhorse.runtime.devices import choose_device
from unhorse.study_results import Plan, Searched, Trial
from unhorse.tuning.ledger import TrialStore
from unhorse.tuning.schedule import Proposal, Schedule
from unhorse.tuning.standings import standings

_OUTCOME = "outcome.json"


@contextmanager
def open_pool(ray: str | None, workers: int | None, device: str, *, large: bool = False) -> Iterator[Pool]:
    """`large` models take the whole machine, one at a time."""
    if ray is not None:
        pool: Pool = Cluster(ray, workers, device)
    else:
        pool = Processes(workers or usual_workers(choose_device(device).type, large=large), device)
    with closing(pool):
        yield pool


class Searching:
    def __init__(
        self, folder: RunFolder, plan: Plan, entrants: Entrants, seeds: int, *, visible: bool
    ) -> None:
        self._folder, self._ledger, self._plan = folder, TrialStore(folder.path), plan
        self._entrants, self._seeds = entrants, range(plan.seed, plan.seed + seeds)
        self._say: Callable[[list[str]], None] = partial(announce, visible=visible)

    def finished(self) -> dict[str, Any] | None:
        """The stored result, if it is for this budget."""
        stored, plan = self._folder.finished(), self._plan
        if stored is None:
            return None
        earlier = result_in(self._folder.path, stored.get("plan", {}), Plan)
        before = earlier.budget
        if plan.budget < before:
            raise UnhorseError(
                f"--out {self._folder.path} holds a larger study: --{plan.unit} was {before:g}, now "
                f"{plan.budget:g}. Give at least {before:g}, or name another folder."
            )
        self._plan = plan.model_copy(update={"concluded": [*earlier.concluded, before]})
        return stored if plan.budget == before else None

    def search(self, pool: Pool) -> Searched:
        plan = self._plan
        self._ledger.set_plan(plan)
        schedule = Schedule(plan, self._ledger.trials())
        began, at_first = time.monotonic(), schedule.share_done()

        def done(objective: str, trial: Trial) -> None:
            self._ledger.add(objective, trial)
            schedule.record(objective, trial)
            share = schedule.share_done()
            left = (time.monotonic() - began) * (1 - share) / max(share - at_first, 1e-9)
            self._say(
                [
                    trial_line(plan, objective, trial)
                    + f" About {duration(left)} of search left." * (left > 10)
                ]
            )

        def lost(proposal: Proposal, seconds: float) -> None:
            trial = Trial(
                number=proposal.number,
                settings=proposal.settings,
                state="crashed",
                seconds=seconds,
                error=KILLED,
            )
            done(proposal.objective, trial)

        def errand() -> Errand | None:
            if (proposal := schedule.propose()) is None:
                return None
            recipe = self._entrants.recipe(proposal.objective, proposal.settings)
            call = partial(run_trial, proposal, recipe, plan.metric)
            return Errand(call, partial(done, proposal.objective), partial(lost, proposal))

        run_errands(pool, errand)
        searched = standings(plan, schedule.trials)
        for arm in ("vanilla", "adversarial"):
            if (search := searched.searches[arm]).winner is None:
                raise UnhorseError(
                    f"Every trial of the {arm} arm failed, so there is nothing to compare. The first: "
                    f"{search.trials[0].error} Raise --{plan.unit}, or try other settings in a new --out."
                )
        return searched

    def winners(self, searched: Searched) -> dict[str, Any]:
        """Each arm's recipe."""
        return {
            arm: self._entrants.recipe(search.objective, search.winner.settings)
            for arm, search in searched.searches.items()
            if search.winner is not None
        }

    def recipes(self, searched: Searched, command: str, sources: Mapping[str, object]) -> dict[str, Any]:
        """The result's `best` and `rebuild`."""
        rebuild = {
            arm: self._entrants.rebuild(
                command, sources, search.objective, search.winner.settings, Path(f"{self._folder.path}-{arm}")
            )
            for arm, search in searched.searches.items()
            if search.winner is not None
        }
        return {
            "best": {arm: one.model_dump(exclude_none=True) for arm, one in self.winners(searched).items()},
            "rebuild": rebuild,
        }

    def retrain(
        self, pool: Pool, searched: Searched, tidy: Callable[[list[Path]], None] = lambda homes: None
    ) -> dict[str, list[Path]]:
        """The folders of each winner's fits, by seed. `tidy` gets an arm's as each ends."""
        homes = {
            arm: [
                self._folder.work / f"{search.objective}-{search.winner.number}-{seed}"
                for seed in self._seeds
            ]
            for arm, search in searched.searches.items()
            if search.winner is not None
        }

        def done(arm: str, seed: int, home: Path, files: dict[str, bytes]) -> None:
            for name in sorted(files, key=lambda name: name == _OUTCOME):
                write_atomically(home / name, files[name])
            tidy(homes[arm])
            self._say([f"{arm} winner, seed {seed}: retrained."])

        def lost(seconds: float) -> None:
            raise UnhorseError(
                f"A winner could not be retrained. {KILLED} Run the same command with fewer --workers."
            )

        errands = (
            Errand(
                partial(run_final, recipe, seed, home if pool.shares_disk else None),
                partial(done, arm, seed, home),
                lost,
            )
            # Vanilla is quickest and goes last, so that the workers end together.
            for arm, recipe in reversed(self.winners(searched).items())
            for seed, home in zip(self._seeds, homes[arm], strict=True)
            if not (home / _OUTCOME).exists()
        )
        run_errands(pool, lambda: next(errands, None))
        return homes
