"""Addresses, keys and manifests, the same on disk and on S3."""
