from threadpoolctl import threadpool_info, threadpool_limits

from sslgraph.core.blas import serial_blas


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_users_leave_the_limit_as_they_found_it():
    with threadpool_limits(2, user_api="blas"):
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
