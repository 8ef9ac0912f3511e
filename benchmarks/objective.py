"""The function that the benchmarks' trials call. It imports nothing, so a runner starts fast."""


def loss(lr: float, **_: object) -> float:
    return lr
