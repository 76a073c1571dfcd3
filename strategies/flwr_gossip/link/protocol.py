"""What a host and its nodes agree on, beside Flower's Fleet API."""

from http import HTTPStatus

# Headers of every request: a random name for the node's process, and its app's version.
INSTANCE_HEADER, VERSION_HEADER = "x-gossip-instance", "x-gossip-version"
IN_USE, OTHER_VERSION = HTTPStatus.CONFLICT, HTTPStatus.UPGRADE_REQUIRED

# A message with this ConfigRecord is for the node itself, which then leaves.
END_RECORD = "gossip.end"

# In seconds. A request for a message waits this long for one.
POLL_SECONDS = 5.0
HEARTBEAT_SECONDS = 2.0
# After this long a silence, another process may take a site's place.
TAKEOVER_SECONDS = 5.0
# The shortest that Flower accepts. It counts a node as connected for twice as long.
DECLARED_HEARTBEAT = 10.0
