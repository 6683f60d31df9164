"""Jobs for an RQ or a Celery worker. Each prints a line when it has finished."""

import random
import time

import celery
import redis

app = celery.Celery(broker="redis://redis:80")


def until(seconds, step):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        step()
    with open("/proc/1/fd/1", "w") as log:
        print("the job has finished", file=log)


def compute(seconds):
    until(seconds, lambda: sum(range(100_000)))


def wait(seconds):
    until(seconds, lambda: time.sleep(1))


def count(seconds):
    """Reports its progress once a second, as steadily as any poll."""
    store = redis.Redis("redis", 80)
    until(seconds, lambda: (store.incr("progress"), time.sleep(1)))


def save_rows(seconds):
    """Waits for something slow, and saves what that gives."""
    store = redis.Redis("redis", 80)

    def save_row():
        time.sleep(random.uniform(0.5, 3))
        store.rpush("rows", "x" * random.randrange(20, 400))

    until(seconds, save_row)


@app.task
def run(job, seconds):
    globals()[job](seconds)
