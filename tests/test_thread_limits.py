import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import scipy.linalg  # noqa: F401  Loads SciPy's BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

from meshkernels.parallel.threads import guard_openmp, limit_blas_threads, limit_to_one_thread


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    """Unlike a `with` block, this leaves other threads free to change the limit."""
    if not get_blas_thread_counts():
        pytest.skip("threadpoolctl cannot control this BLAS")
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits.restore_original_limits).result()


@contextmanager
def limit_like_scikit_learn():
    with guard_openmp(), threadpool_limits(1, "blas"):
        yield


@contextmanager
def enter_in_thread(limit):
    """Enter `limit` in a new thread, and yield a function that exits it. The thread stays alive."""
    with ThreadPoolExecutor(1) as pool:
        context = limit()
        pool.submit(context.__enter__).result()
        yield lambda: pool.submit(context.__exit__, None, None, None).result()


LIMITS = [limit_blas_threads, limit_to_one_thread, limit_like_scikit_learn]


@pytest.mark.parametrize("first_limit", LIMITS)
@pytest.mark.parametrize("second_limit", LIMITS)
def test_overlapping_limits_are_restored_by_the_last_thread(first_limit, second_limit):
    with enter_in_thread(first_limit) as exit_first, enter_in_thread(second_limit) as exit_second:
        exit_first()
        intermediate_counts = get_blas_thread_counts()
        exit_second()
        assert intermediate_counts == {1}
        assert get_blas_thread_counts() == {2}


@pytest.mark.parametrize("limit", LIMITS)
def test_an_exception_restores_the_limit(limit):
    with pytest.raises(KeyboardInterrupt), limit():
        raise KeyboardInterrupt
    assert get_blas_thread_counts() == {2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_inherit_another_threads_limit():
    def check_child():
        assert get_blas_thread_counts() == {2}
        with limit_blas_threads():
            assert get_blas_thread_counts() == {1}

    with enter_in_thread(limit_blas_threads) as exit_limit:
        child = multiprocessing.get_context("fork").Process(target=check_child)
        child.start()
        child.join(30)
        child.kill()
        exit_limit()
    assert child.exitcode == 0
