"""Packs: their source, building, signing, trust, inspection and registries."""
