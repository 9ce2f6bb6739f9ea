"""Making and taking apart packs: build, sign, verify and unpack."""
