"""The running half of a type whose import outlasts any test."""

import time

time.sleep(600)
