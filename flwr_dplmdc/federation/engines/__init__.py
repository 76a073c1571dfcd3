"""The ways to run a study: in this process, on Flower's simulation, or as a Flower app."""
