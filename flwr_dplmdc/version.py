"""The release. It is kept in code because a Flower bundle has no package metadata."""

__version__ = "0.2.0"
