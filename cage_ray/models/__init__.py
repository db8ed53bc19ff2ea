"""Objectives, batching, decoding and scoring, on PyTorch alone: no Ray, no DeepSpeed."""
