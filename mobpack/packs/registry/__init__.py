"""Packs at https:// URLs and in OCI registries."""
