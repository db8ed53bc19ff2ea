"""Teach language models to explain commonsense answers, and measure whether it helps."""

__version__ = "0.1.0"
