"""Real networks in one call a party: a SuperLink in the server's process, and a long-lived node.

They speak Flower's Fleet API, but a message's records travel inside it and not as objects of their
own, and a request for a message waits until there is one. A round is then two requests a site.
"""
