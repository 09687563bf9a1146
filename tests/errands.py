"""Calls for a pool's workers, which must be able to import them."""

import os


def square(number, shared, device):
    return number * number + shared


def die(shared, device):
    os._exit(1)
