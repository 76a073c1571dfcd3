"""The learning methods. Each is a package with a client half and a server half."""
