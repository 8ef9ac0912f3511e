"""The fault campaign. `docs/reliability.md` says what it does, and what it shows."""
