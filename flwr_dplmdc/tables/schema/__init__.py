"""How sites come to one schema: each profiles its table, and the profiles are reconciled."""
