"""How many threads BLAS gets in a process that this project runs."""

from threadpoolctl import threadpool_limits

# On fewer rows BLAS's threads gain little, and on a busy machine their waiting costs several times
# the work itself.
ROWS_FOR_THREADS = 20_000


def blas_limits(most_rows: int = 0) -> threadpool_limits:
    """Return the limits for a process whose largest table has so many rows."""
    return threadpool_limits(None if most_rows > ROWS_FOR_THREADS else 1, user_api="blas")
