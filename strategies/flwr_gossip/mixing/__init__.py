"""How values move along the graph: weights, corrections, acceleration and trimming."""
