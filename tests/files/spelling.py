"""Seeded JSON text, spelt in every way that decoding does not keep."""

import random

NAMES = ['"a"', '"b"', '"c"', r'"\u0061"', '"é"', '""', '"member_0"']
ODD_NAMES = [r'"q\""', r'"\\"', r'"\n"']
TEXTS = ['""', '"3"', '"null"', '"},{"', '"[1e5]"', '"名 😀"', r'"\u00e9\/"', r'"\"\n\u0000"', '"\u2028"', '"1E-7"']
INTEGERS = ["0", "3", "-12", "9223372036854775807"]
FRACTIONS = ["1.0", "1.50", "-0.0", "0.0000001", "0.1234567890123456789012345678901234567890"]
ODD_NUMBERS = ["-0", "1e5", "15E-1", "1.5e1", "1e-7", "9223372036854775808", "7" * 40, "1e400"]
EXTREME_NUMBERS = ["-0e0", "7" * 120, f"0.{'0' * 120}1", "1e1234567890"]
PLAIN = [TEXTS, INTEGERS, FRACTIONS, ODD_NUMBERS, ["true", "false"], ["null"]]


class Speller:
    """Each has its own habits, so that some columns hold one kind of value and others hold all."""

    def __init__(self, rng: random.Random, names: list[str] = NAMES, depth: int = 3) -> None:
        self._rng, self._space = rng, rng.choice(["", "", " "])
        pools = rng.sample(PLAIN, rng.choice([1, 1, 2, 6])) + [EXTREME_NUMBERS] * (rng.random() < 0.05)
        self._plain = [one for pool in pools for one in pool]
        self._forms = rng.choice(["p", "o", "a", "oooop", "aaaap", "poa"]) if depth else "p"
        if self._forms != "p":
            self._members = {name: Speller(rng, names, depth - 1) for name in rng.sample(names, 3)}

    def value(self) -> str:
        form = self._rng.choice(self._forms)
        if form == "a":
            each = next(iter(self._members.values()))
            return self._joined("[", [each.value() for _ in range(self._rng.randrange(4))], "]")
        return self.object() if form == "o" else self._rng.choice(self._plain)

    def object(self) -> str:
        names = self._rng.choices(list(self._members), k=self._rng.randrange(6))
        return self._joined("{", [f"{name}:{self._space}{self._members[name].value()}" for name in names], "}")

    def _joined(self, start: str, parts: list[str], end: str) -> str:
        return f"{start}{self._space}{f',{self._space}'.join(parts)}{end}"


def nested_speller(rng: random.Random, names: list[str] = NAMES) -> Speller:
    while (speller := Speller(rng, names))._forms == "p":
        pass
    return speller
