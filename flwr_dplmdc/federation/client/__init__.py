"""The code that runs at a site. Only it sees rows."""
