"""Metrics as pure functions of counts that add up across shards."""
