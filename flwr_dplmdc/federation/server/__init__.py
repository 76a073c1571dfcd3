"""The code that runs at the server. It imports no site code and no file reader."""
