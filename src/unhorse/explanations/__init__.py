"""Pictures of a perturbation, in words."""
