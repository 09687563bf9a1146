"""Calls for a pool's workers, which must be able to import them."""

import os
import sys
import time


def square(number, shared, device, report):
    return number * number + shared


def count_up(shared, device, report):
    for done in (1, 2):
        report(done)
        time.sleep(0.5)


def dawdle(shared, device, report):
    time.sleep(1)
    return shared


def modules(shared, device, report):
    return device, set(sys.modules)


def die(*given):
    os._exit(1)
