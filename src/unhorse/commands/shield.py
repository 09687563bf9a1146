"""`unhorse shield`."""

from unhorse.commands.command import command
from unhorse.experiments import shielding
from unhorse.experiments.results.hardening import Shielding
from unhorse.settings.shield import ShieldOptions


@command(ShieldOptions)
def shield(options: ShieldOptions) -> Shielding:
    """Fit a shield to `model`, and attack the model with it and without.

    `model` is anything that `attack` takes. With `out`, the shield is kept in its subfolder `model`, beside a
    report, and the same call again resumes or returns the stored result. `Shield` does the fitting alone.
    """
    return shielding.shield(options)
