import time

from everlight_jax.runtime.threads import in_order


def test_work_that_was_handed_out_is_done_though_nobody_has_waited_for_it():
    def slowly(number):
        time.sleep(0.01)
        return -number

    pairs = list(in_order(slowly, range(6), ahead=6, threads=1))
    assert [(item, future.result()) for item, future in pairs] == [(n, -n) for n in range(6)]
