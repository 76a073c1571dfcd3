"""Who is connected, the messages in flight, and what to do about a missing reply."""
