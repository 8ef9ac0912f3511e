"""The function that the benchmarks' jobs call."""


def nap(seconds: float, payload: object = None) -> None:
    if seconds:
        import time

        time.sleep(seconds)
