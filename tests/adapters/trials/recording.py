"""What the real `nni` package wrote for `recorded/train.py`, and what it meant."""

from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
STEPS = [{"default": value} for value in (0.25, 0.5, None, 0.75, 0.8, 0.85, None)]
STEPS += [{"default": 0.9, "loss": None}]
FINAL = {"default": 0.95, "epochs": 8}
