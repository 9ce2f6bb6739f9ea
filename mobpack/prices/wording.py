"""A cost in words."""


def dollars(cost: float | None) -> str:
    """Small sums keep enough digits to tell them apart, and from nothing."""
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "<$0.0001"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"
