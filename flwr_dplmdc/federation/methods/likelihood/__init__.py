"""``method="likelihood"``, the default learner."""
