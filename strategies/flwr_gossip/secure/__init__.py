"""Masked sums: a set of senders, one recipient, and nobody learns any one sender's values.

``server`` and ``models`` run at the server; ``site``, ``site_model`` and ``state`` run at a site.
"""
