"""Where pickled results of language models look for their settings' classes."""

from unhorse.settings.language import LMRecipe as LMRecipe
from unhorse.settings.language import LMSettings as LMSettings
