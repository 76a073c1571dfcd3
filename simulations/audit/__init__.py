"""Tries to rebuild rows from what the parties to a study see: ``python -m simulations.audit``."""
