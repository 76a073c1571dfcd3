"""Boosted trees on what the stack leaves, grown from summed histograms of the residuals."""
