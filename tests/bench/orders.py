"""Orders of about 1 KiB, whose ids, names and amounts differ as they do in real events."""

import random
from uuid import UUID

WORDS = ["".join(random.Random(n).choices("abcdefghijklmnopqrstuvwxyz", k=7)) for n in range(2000)]


def order(number: int, dice: random.Random) -> dict[str, object]:
    def uuid() -> str:
        return str(UUID(int=dice.getrandbits(128)))

    def name() -> str:
        return "".join(dice.choices("abcdefghijklmnoprstuvw", k=dice.randint(5, 9)))

    lines = [
        {
            "id": uuid(),
            "sku": f"SKU-{dice.randrange(10**6)}",
            "name": " ".join(dice.choices(WORDS, k=3)),
            "quantity": dice.randint(1, 9),
            "price": dice.randrange(10**5) / 100,
        }
        for _ in range(5)
    ]
    return {
        "orderId": uuid(),
        "number": 10**7 + number,
        "placedAt": f"2026-12-{dice.randint(10, 28)}T{dice.randint(10, 23)}:{dice.randint(10, 59)}:{dice.randint(10, 59)}Z",
        "customer": {
            "id": uuid(),
            "name": f"{name()} {name()}",
            "email": f"{name()}@example.com",
            "street": f"{name()} {dice.randint(1, 200)}",
        },
        "lines": lines,
    }
