"""Readers of what PBS Pro, OpenPBS and Torque write."""
