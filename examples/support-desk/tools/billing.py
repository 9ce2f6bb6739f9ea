"""What a specialist may do about a charge."""

from hashlib import sha256
from typing import Literal

from ledger import Charge, charges


def find_charges(invoice: str) -> list[Charge]:
    """List the charges made for an invoice. More than one means a duplicate.

    Args:
        invoice: The invoice number, such as INV-1042.
    """
    return [charge for charge in charges() if charge.invoice == invoice.strip().upper()]


def refund(
    charge: str, reason: Literal["duplicate", "mistaken", "within_14_days"], call_key: str
) -> dict[str, str | int]:
    """Refund one charge in full. A member of the billing staff approves it first.

    Args:
        charge: The charge's id, from find_charges.
        reason: The part of the policy that allows it.
    """
    found = next((each for each in charges() if each.charge == charge), None)
    if found is None:
        raise ValueError(f"there is no charge {charge}; use find_charges")
    # This sample moves no money. A real one would send `call_key` as its idempotency key, so that
    # a call that is repeated after a crash refunds only once.
    reference = f"RF-{sha256(call_key.encode()).hexdigest()[:6].upper()}"
    return {"reference": reference, "cents": found.cents, "reason": reason}
